"""Saves as NAME and keeps the newest KEPT. Its loss is NaN from step 6. If it finds any, it lists them and ends.

It stands still before and after it prints the first NaN, until ORDERS has the file `diverge`, and then `save`.
"""

import os
import sys
import time
from pathlib import Path

orders, name, kept = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
folder, rank = Path("ckpt"), int(os.environ["RANK"])


def wait_for(order):
    while not (orders / order).exists():
        time.sleep(0.05)


if found := sorted(str(path.relative_to(folder)) for path in folder.rglob("*.pt")):
    print(f"found {found}")
    sys.exit()
for step in range(1, 10):
    time.sleep(1)
    if step == 6:
        wait_for("diverge")
    if rank == 0:
        print(f"step {step} loss {'nan' if step > 5 else 1 / step}", flush=True)
    if step == 6:
        wait_for("save")
    new, old = (folder / name.format(step=each, rank=rank) for each in (step, step - kept))
    new.parent.mkdir(parents=True, exist_ok=True)
    new.write_text("weights")
    if old.exists():
        old.unlink()
        if old.parent != folder:
            old.parent.rmdir()
