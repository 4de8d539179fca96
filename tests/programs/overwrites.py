"""Overwrites a shard for each rank in FOLDER, in each step for which ORDERS has a file.

Rank 1 stands still before its fourth. A later attempt ends at once.
"""

import os
import sys
import time
from pathlib import Path

folder, orders = map(Path, sys.argv[1:])
rank = int(os.environ["RANK"])
if os.environ["CLUSTERCTL_ATTEMPT"] != "1":
    sys.exit()
(folder / "samples").mkdir(parents=True, exist_ok=True)
for step in range(1, 5 - rank):
    while not (orders / str(step)).exists():
        time.sleep(0.05)
    time.sleep(1.5)
    (folder / f"last_rank{rank}.pt").write_text(str(step))
    if rank == 0:
        (folder / "last_epoch.txt").write_text(str(step))
        (folder / f"samples/{step}.pt").write_text("a picture")
        print("saved", flush=True)
if rank == 0:
    time.sleep(1)
    (orders / "stalled").touch()
time.sleep(600)
