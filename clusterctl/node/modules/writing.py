"""The one way in which a module changes a file's content."""

from __future__ import annotations

import io
import os
from pathlib import Path

from clusterctl.node.modules.attributes import Attributes, diff_of, replace_content
from clusterctl.node.modules.task import Result, Task

AS_THEY_ARE = Attributes(None, None, None)


def write_file(task: Task, path: Path, content: bytes, attributes: Attributes = AS_THEY_ARE) -> Result:
    """Gives `changed` and `diff`, and heeds check mode. A link is followed, and the folder must exist."""
    path = Path(os.path.realpath(path))
    if path.is_file() and path.read_bytes() == content:
        return {"changed": attributes.apply(task, path)}
    result = {"changed": True, **diff_of(task, path, content)}
    if not task.check:
        replace_content(task, path, io.BytesIO(content), attributes)
    return result
