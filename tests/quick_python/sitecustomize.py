"""Turns off Python's cycle collector for the programs that tests run on lab nodes. clusterctl's own ignore this file.

torch and DeepSpeed import a million objects, and walking them takes a third of a short run's time.
"""

import atexit
import gc

gc.disable()
# DeepSpeed asks for collections, and so does the exit. What is frozen is not walked.
gc.callbacks.append(lambda *_: gc.freeze())
atexit.register(gc.freeze)
