from __future__ import annotations

import os
from pathlib import Path
from tempfile import mkdtemp, mkstemp
from typing import Literal

from clusterctl.node.modules.files.description import summary_of
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result, Task


@module(check=False)
def tempfile(
    task: Task,
    *,
    state: Literal["directory", "file"] = "file",
    path: str | None = None,
    prefix: str = "ansible.",
    suffix: str = "",
) -> Result:
    """Make a private file or folder with a new name."""
    parent = task.expand(path) if path else task.environment.get("TMPDIR")
    if state == "directory":
        made = mkdtemp(suffix, prefix, parent)
    else:
        descriptor, made = mkstemp(suffix, prefix, parent)
        os.close(descriptor)
    return {"changed": True, "path": made, **summary_of(Path(made))}
