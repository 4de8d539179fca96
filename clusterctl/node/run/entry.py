"""The `__main__` of the copy of the node code that each run pins: `python node.pyz ROLE RUN_FOLDER`."""

from __future__ import annotations

import gc
import importlib
import sys
from pathlib import Path

# Any other role is a module of `programs`.
_MODULES = {
    "coordinator": "coordinator.main",
    "supervisor": "supervisor.main",
    "preflight": "control.preflight",
    "recheck": "control.recheck",
    "slurm_task": "slurm.task",
}

if __name__ == "__main__":
    role, folder = sys.argv[1:3]
    # Imports make no garbage. Frozen, what they made is never walked, and so stays shared after a fork.
    gc.disable()
    program = importlib.import_module(f"clusterctl.node.run.{_MODULES.get(role, f'programs.{role}')}")
    gc.freeze()
    gc.enable()
    sys.exit(program.main(Path(folder)))
