"""Shows that it has the secret, once without giving it away and once carelessly, then waits for `finish`."""

import hashlib
import os
import time

print("digest", hashlib.sha256(os.environ["TOKEN"].encode()).hexdigest())
print("careless", os.environ["TOKEN"])
while not os.path.exists("finish"):
    time.sleep(0.05)
