"""On TERM it takes a moment to save, for which it needs its helper process, as a trainer needs its data loaders."""

import signal
import subprocess
import sys
import time

helper = subprocess.Popen(["sleep", "600"])


def save(*_):
    time.sleep(0.5)
    print("saved" if helper.poll() is None else "the helper died first")
    sys.exit()


signal.signal(signal.SIGTERM, save)
print("ready")
time.sleep(600)
