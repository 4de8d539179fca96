"""Writing and removing the files that describe repositories."""

from __future__ import annotations

from pathlib import Path

from clusterctl.node.modules.attributes import Attributes, diff_of
from clusterctl.node.modules.file_writer import AS_THEY_ARE, write_file
from clusterctl.node.modules.task import Result, Task


def text_of(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""


def write_or_remove(task: Task, path: Path, text: str, attributes: Attributes = AS_THEY_ARE) -> Result:
    """A file with nothing left in it is removed."""
    if text:
        return write_file(task, path, text.encode(errors="surrogateescape"), attributes)
    if not path.exists():
        return {"changed": False}
    result = {"changed": True, **diff_of(task, path, b"")}
    if not task.check:
        path.unlink()
    return result
