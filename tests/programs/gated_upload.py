"""Runs an upload command once ORDERS has no `gate-NAME` for it, and notes each call: gated_upload.py ORDERS NAME ..."""

import os
import sys
import time
from pathlib import Path

orders, name, *command = sys.argv[1:]
with open(Path(orders, "calls"), "a") as calls:
    calls.write(f"{name} {os.environ['CLUSTERCTL_CHECKPOINT']}\n")
while Path(orders, f"gate-{name}").exists():
    time.sleep(0.05)
os.execv(command[0], command)
