"""Putting a symbolic or hard link in place, in one step."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Callable

from clusterctl.node.files import staging_for
from clusterctl.node.modules.task import Failed, Task


def make_symbolic_link(task: Task, path: Path, source: str, force: bool) -> bool:
    if not force and not (path.parent / source).exists():
        raise Failed(f"the link's target {source} does not exist: 'force: true' links to it all the same", src=source)
    if not path.is_symlink():
        _require_replaceable(path, force)
    elif os.readlink(path) == source:
        return False
    return _put(task, path, lambda at: os.symlink(source, at))


def make_hard_link(task: Task, path: Path, source: str, force: bool) -> bool:
    if not os.path.exists(source):
        raise Failed(f"the link's target {source} does not exist", src=source)
    if os.path.lexists(path) and os.path.samestat(path.lstat(), os.lstat(source)):
        return False
    _require_replaceable(path, force)
    return _put(task, path, lambda at: os.link(source, at))


def _require_replaceable(path: Path, force: bool) -> None:
    if os.path.lexists(path) and not force:
        raise Failed(f"something else is at {path}: 'force: true' replaces it with the link")
    if path.is_dir() and not path.is_symlink() and os.listdir(path):
        raise Failed(f"{path} is a folder that is not empty, so it is not replaced with a link")


def _put(task: Task, path: Path, link_at: Callable[[Path], None]) -> bool:
    if not task.check:
        try:
            with staging_for(path) as temporary:
                link_at(temporary)
                if path.is_dir() and not path.is_symlink():
                    path.rmdir()
                temporary.replace(path)
        except OSError as error:
            raise Failed(f"cannot make the link {path}: {error.strerror}") from None
    return True
