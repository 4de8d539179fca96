"""The `__main__` of the copy of the node code that each run pins: `python node.pyz ROLE RUN_FOLDER`."""

from __future__ import annotations

import importlib
import sys
from pathlib import Path

if __name__ == "__main__":
    role, folder = sys.argv[1:3]
    sys.exit(importlib.import_module(f"clusterctl.node.run.{role}").main(Path(folder)))
