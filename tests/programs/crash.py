"""The rank given as the first argument fails, by `exception` or by `signal`. The others then speak, and hang."""

import os
import signal
import sys
import time

if os.environ["RANK"] == sys.argv[1]:
    with open(sys.argv[3], "w"):
        pass
    if sys.argv[2] == "signal":
        os.kill(os.getpid(), signal.SIGKILL)
    raise ValueError("the data is upside down")
while not os.path.exists(sys.argv[3]):
    time.sleep(0.01)
time.sleep(0.3)
print("my last words")
time.sleep(600)
