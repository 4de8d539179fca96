"""Counts until the file `finish` appears. With arguments: `stubborn` ignores TERM, `daemon` leaves one behind."""

import os
import signal
import sys
import time

if "daemon" in sys.argv and os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.execve("/bin/sleep", ["sleep", "600"], {})  # No parent, no session and no variable leads to it.
    os._exit(0)


def on_term(*_):
    os.write(1, b"got TERM\n")
    if "stubborn" not in sys.argv:
        os._exit(0)


signal.signal(signal.SIGTERM, on_term)
os.write(1, b"ready\n")
for count in range(12000):
    if os.path.exists("finish"):
        break
    os.write(1, b"count %d\n" % count)
    time.sleep(0.05)
os.write(1, b"finished\n")
