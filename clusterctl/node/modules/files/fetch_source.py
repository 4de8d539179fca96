"""The node's half of `fetch`."""

from __future__ import annotations

import hashlib
import os
import stat

from clusterctl.node.modules.task import Result, Task

PIECE_BYTES = 512 * 1024
_INLINE_BYTES = 128 * 1024


def describe_source(task: Task, *, src: str) -> Result:
    """The size is that of what was hashed, so a log that grows meanwhile is fetched as it was then."""
    path = task.path(src)
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            return {"problem": f"{path} is not a regular file"}
        file = path.open("rb")
    except OSError as error:
        return {"problem": f"{path}: {error.strerror}"}
    with file:
        first = file.read(_INLINE_BYTES)
        digest, size, most = hashlib.sha1(first), len(first), os.fstat(file.fileno()).st_size or float("inf")
        while size < most and (piece := file.read(PIECE_BYTES)):
            digest.update(piece)
            size += len(piece)
    return {"path": str(path), "checksum": digest.hexdigest(), "size": size, "first": first}


def read_piece(path: str, offset: int, size: int) -> bytes:
    with open(path, "rb") as file:
        file.seek(offset)
        return file.read(size)
