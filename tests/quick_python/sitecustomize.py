"""Spares the programs that tests run on lab nodes work that no test needs. clusterctl's own code ignores this file."""

import atexit
import gc
import os

# torch and DeepSpeed import a million objects, and to walk them for cycles takes a third of a short run's time.
gc.disable()
# DeepSpeed asks for collections, and so does the exit. What is frozen is not walked.
gc.callbacks.append(lambda *_: gc.freeze())
atexit.register(gc.freeze)

# DeepSpeed wraps an optimizer that it does not use in torch.compile, which would import all of the compiler.
os.environ["TORCHDYNAMO_DISABLE"] = "1"
