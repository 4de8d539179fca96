"""Everything under a folder on this machine, as community.general's lookup describes it."""

import grp
import os
import pwd
import stat
from collections.abc import Callable
from typing import Any

from clusterctl.templating.scope import Scope
from clusterctl.templating.search import find

_STATES = {stat.S_IFLNK: "link", stat.S_IFDIR: "directory", stat.S_IFREG: "file"}


def filetree_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    """Of two entries with the same relative path, the one under the earlier folder counts."""
    entries: dict[str, dict[str, Any]] = {}
    for term in terms:
        parent, last = os.path.split(term)
        base = find(parent, "files", scope, containing=last)
        root = os.path.join(base, last) if base else ""
        for folder, folders, files in os.walk(root):
            folders.sort()
            for name in folders + sorted(files):
                path = os.path.relpath(os.path.join(folder, name), root)
                if path not in entries and (entry := _describe(root, path)):
                    entries[path] = entry
    return list(entries.values())


def _describe(root: str, path: str) -> dict[str, Any] | None:
    full = os.path.join(root, path)
    status = os.lstat(full)
    if (state := _STATES.get(stat.S_IFMT(status.st_mode))) is None:
        return None
    source = {} if state == "directory" else {"src": os.readlink(full) if state == "link" else full}
    return {
        "root": root,
        "path": path,
        "state": state,
        **source,
        "uid": status.st_uid,
        "gid": status.st_gid,
        "owner": _name(pwd.getpwuid, status.st_uid),
        "group": _name(grp.getgrgid, status.st_gid),
        "mode": f"0{stat.S_IMODE(status.st_mode):03o}",
        "size": status.st_size,
        "mtime": status.st_mtime,
        "ctime": status.st_ctime,
    }


def _name(look_up: Callable[[int], Any], number: int) -> Any:
    try:
        return look_up(number)[0]
    except KeyError:
        return number
