"""Making folders."""

from __future__ import annotations

import os
from pathlib import Path

from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.file_writer import AS_THEY_ARE
from clusterctl.node.modules.task import Failed, Task


def make_folders(task: Task, path: Path, attributes: Attributes = AS_THEY_ARE) -> bool:
    """Whether `path` was missing. Only the folders that are made here get the attributes."""
    if path.is_dir():
        return False
    if os.path.lexists(path):
        raise Failed(f"{path} exists and is not a folder")
    if not task.check:
        for folder in reversed([each for each in (path, *path.parents) if not each.exists()]):
            folder.mkdir(exist_ok=True)
            attributes.apply(task, folder)
    return True
