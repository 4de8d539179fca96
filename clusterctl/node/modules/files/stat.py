from __future__ import annotations

import contextlib
import fcntl
import os
import struct
import sys
from pathlib import Path

from clusterctl.node.files import digest_of
from clusterctl.node.modules.files.description import Algorithm, details_of
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result, Task

_ALIASES = {
    **dict.fromkeys(("dest", "name"), "path"),
    **dict.fromkeys(("checksum", "checksum_algo"), "checksum_algorithm"),
    **dict.fromkeys(("mime", "mime_type", "mime-type"), "get_mime"),
    **dict.fromkeys(("attr", "attributes"), "get_attributes"),
}
# From linux/fs.h, in the order in which lsattr prints them.
_GET_FLAGS, _GET_VERSION = 0x80086601, 0x80087601
_FLAGS = (
    (0x1, "s", "zero"), (0x2, "u", "undelete"), (0x8, "S", "synchronous"), (0x10000, "D", "dirsync"),
    (0x10, "i", "immutable"), (0x20, "a", "append"), (0x40, "d", "nodump"), (0x80, "A", "noatime"),
    (0x4, "c", "compressed"), (0x800, "E", "encrypted"), (0x4000, "j", "journaled"), (0x1000, "I", "indexed"),
    (0x8000, "t", "notail"), (0x20000, "T", "blockroot"), (0x80000, "e", "extents"), (0x800000, "C", "nocow"),
    (0x10000000, "N", "inline"),
)  # fmt: skip


@module(_ALIASES, read_only=True)
def stat(
    task: Task,
    *,
    path: str,
    follow: bool = False,
    get_checksum: bool = True,
    checksum_algorithm: Algorithm = "sha1",
    get_mime: bool = False,
    get_attributes: bool = True,
) -> Result:
    """Describe a path.

    `mimetype` and `charset` cost a process, so they are given only with `get_mime: true`.
    """
    target = task.expand(path)
    try:
        status = os.stat(target, follow_symlinks=follow)
    except FileNotFoundError:
        return {"changed": False, "stat": {"exists": False}}
    facts = {
        "exists": True,
        **details_of(target, status),
        "mode": f"{status.st_mode & 0o7777:04o}",
        "blocks": status.st_blocks,
        "block_size": status.st_blksize,
        "device_type": status.st_rdev,
        "readable": os.access(target, os.R_OK),
        "writeable": os.access(target, os.W_OK),
        "executable": os.access(target, os.X_OK),
    }
    if facts["islnk"]:
        facts.update(lnk_source=os.path.realpath(target), lnk_target=os.readlink(target))
    if get_checksum and facts["isreg"] and facts["readable"]:
        facts["checksum"] = digest_of(Path(target), checksum_algorithm)
    if get_mime:
        facts.update(_mime(task, target))
    if get_attributes:
        facts.update(version=None, attributes=[], attr_flags="")
        if sys.platform == "linux" and (facts["isreg"] or facts["isdir"]):
            with contextlib.suppress(OSError):
                facts.update(_inode_flags(target))
    return {"changed": False, "stat": facts}


def _mime(task: Task, path: str) -> Result:
    with contextlib.suppress(FileNotFoundError):
        kind, found, charset = task.ask(["file", "--brief", "--mime", "--", path]).stdout.partition("; charset=")
        if found:
            return {"mimetype": kind, "charset": charset.strip()}
    return {"mimetype": "unknown", "charset": "unknown"}


def _inode_flags(path: str) -> Result:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        flags, version = (
            struct.unpack_from("I", fcntl.ioctl(descriptor, request, bytes(8)))[0]
            for request in (_GET_FLAGS, _GET_VERSION)
        )
    finally:
        os.close(descriptor)
    found = {letter: name for bit, letter, name in _FLAGS if flags & bit}
    return {"version": str(version), "attributes": list(found.values()), "attr_flags": "".join(found)}
