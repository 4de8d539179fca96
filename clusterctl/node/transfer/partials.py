"""The names that a large file is built under. A lock tells one that is in use from one that a killed transfer left."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os

from clusterctl.node.transfer.model import scratch_name
from clusterctl.node.transfer.tree import open_regular

_SPARES = 3
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)


def partial_name(name: str) -> str:
    """The same each time, so that the next transfer finds it."""
    return scratch_name(os.fsencode(name), "partial")


def _names(name: str) -> list[str]:
    """The spares are for when another transfer holds the first."""
    return [partial_name(name), *(scratch_name(os.fsencode(f"{name}/{number}"), "tmp") for number in range(_SPARES))]


def take(folder: int, name: str) -> tuple[int, str] | None:
    """A locked file to build `name` in, and what it is called."""
    for each in _names(name):
        if (file := _lock(folder, each, os.O_CREAT)) is not None:
            return file, each
    return None


def drop_unused(folder: int, name: str) -> None:
    """For a file that is whole without them."""
    for each in _names(name):
        if (file := _lock(folder, each)) is not None:
            with contextlib.suppress(OSError):
                os.unlink(each, dir_fd=folder)
            os.close(file)


def _lock(folder: int, name: str, flags: int = 0) -> int | None:
    """None if another transfer is using it, or the filesystem cannot tell."""
    file = open_regular(folder, name, os.O_RDWR | flags)
    if file is None:
        return None
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        status = os.fstat(file)
        # Whoever held the lock may have renamed it into place since we opened it.
        is_still_there = os.path.samestat(status, os.lstat(name, dir_fd=folder))
        if is_still_there and status.st_nlink == 1 and status.st_uid == os.geteuid():
            return file
    except OSError as error:
        with contextlib.suppress(OSError):
            if error.errno in _NO_LOCKS and not os.fstat(file).st_size:
                os.unlink(name, dir_fd=folder)
    os.close(file)
    return None
