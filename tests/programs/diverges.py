"""Keeps only its newest checkpoint, and its loss is NaN from step 4. If it finds any, it lists them and ends."""

import os
import shutil
import sys
import time
from pathlib import Path

folder, rank = Path("ckpt"), int(os.environ["RANK"])
if found := sorted(str(path.relative_to(folder)) for path in folder.glob("*/*")):
    print(f"found {found}")
    sys.exit()
for step in range(1, 8):
    time.sleep(1)
    if rank == 0:
        print(f"step {step} loss {'nan' if step > 3 else 1 / step}", flush=True)
    (folder / f"step{step}").mkdir(parents=True)
    (folder / f"step{step}/rank{rank}.pt").write_text("weights")
    shutil.rmtree(folder / f"step{step - 1}", ignore_errors=True)
