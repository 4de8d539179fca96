"""What results say about a path, in Ansible's words."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
import stat
from pathlib import Path
from typing import Literal

from clusterctl.node.modules.task import Result

Algorithm = Literal["md5", "sha1", "sha224", "sha256", "sha384", "sha512"]

_TYPES = {
    "isdir": stat.S_IFDIR, "ischr": stat.S_IFCHR, "isblk": stat.S_IFBLK, "isreg": stat.S_IFREG,
    "isfifo": stat.S_IFIFO, "islnk": stat.S_IFLNK, "issock": stat.S_IFSOCK,
}  # fmt: skip
_BITS = {
    "rusr": 0o400, "wusr": 0o200, "xusr": 0o100, "rgrp": 0o40, "wgrp": 0o20, "xgrp": 0o10,
    "roth": 0o4, "woth": 0o2, "xoth": 0o1, "isuid": stat.S_ISUID, "isgid": stat.S_ISGID,
}  # fmt: skip


def state_of(path: Path) -> str:
    try:
        status = path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return "absent"
    if stat.S_ISLNK(status.st_mode):
        return "link"
    return "directory" if stat.S_ISDIR(status.st_mode) else "hard" if status.st_nlink > 1 else "file"


def summary_of(path: Path) -> Result:
    """Goes with the `path` or `dest` of a result. It is empty where nothing is there."""
    if not os.path.exists(path):
        return {}
    status = path.lstat()
    names = _names(status)
    return {
        **_basics(status),
        "owner": names.get("pw_name", str(status.st_uid)),
        "group": names.get("gr_name", str(status.st_gid)),
        "state": state_of(path),
    }


def details_of(path: str, status: os.stat_result) -> Result:
    return {
        "path": path,
        **_basics(status),
        **_names(status),
        **{key: stat.S_IFMT(status.st_mode) == kind for key, kind in _TYPES.items()},
        **{key: bool(status.st_mode & bit) for key, bit in _BITS.items()},
        **{key: getattr(status, f"st_{key}") for key in ("dev", "nlink", "atime", "mtime", "ctime")},
        "inode": status.st_ino,
    }


def _basics(status: os.stat_result) -> Result:
    mode = f"0{stat.S_IMODE(status.st_mode):03o}"
    return {"uid": status.st_uid, "gid": status.st_gid, "mode": mode, "size": status.st_size}


def _names(status: os.stat_result) -> dict[str, str]:
    names = {}
    with contextlib.suppress(KeyError):
        names["pw_name"] = pwd.getpwuid(status.st_uid).pw_name
    with contextlib.suppress(KeyError):
        names["gr_name"] = grp.getgrgid(status.st_gid).gr_name
    return names
