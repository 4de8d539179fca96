"""Keeps DeepSpeed from compiling for 40 s on CPUs, for an operator that it uses only within a single node."""

import runpy
import sys
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[2] / "quick_python/sitecustomize.py"))  # Which this file hides.


class Watcher:
    def find_spec(self, name, path, target=None):
        if name == "deepspeed.runtime.engine":
            sys.modules["deepspeed.ops"].__compatible_ops__["deepspeed_shm_comm"] = False


sys.meta_path.insert(0, Watcher())
