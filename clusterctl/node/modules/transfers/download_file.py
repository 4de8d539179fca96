"""Putting the body of an answer in a file's place."""

from __future__ import annotations

import contextlib
import os
import posixpath
import stat
from email.utils import formatdate
from pathlib import Path
from typing import Iterator
from urllib.parse import urlsplit

from clusterctl.node.files import create_new, staging_for
from clusterctl.node.modules.attributes import Attributes, inherit
from clusterctl.node.modules.modes import current_umask
from clusterctl.node.modules.task import Failed, Task
from clusterctl.node.modules.transfers.response import Response


def cache_headers(dest: Path | None, force: bool) -> dict[str, str]:
    if force:
        return {"Cache-Control": "no-cache"}
    return {"If-Modified-Since": formatdate(dest.stat().st_mtime, usegmt=True)} if dest and dest.is_file() else {}


def target_of(dest: Path, response: Response) -> Path:
    """In a folder, the server names the file. It cannot choose another folder."""
    if not dest.is_dir():
        return dest
    names = (posixpath.basename(each) for each in (response.headers.get_filename(""), urlsplit(response.url).path))
    return dest / next((name for name in names if name not in ("", ".", "..") and "\0" not in name), "index.html")


def require_place_for(target: Path) -> None:
    if not target.parent.is_dir():
        raise Failed(f"the folder {target.parent} does not exist: create it first")
    if target.exists() and not target.is_file():
        raise Failed(f"{target} is not a regular file, so it is not replaced")


@contextlib.contextmanager
def received(task: Task, response: Response, target: Path) -> Iterator[Path]:
    """A private file beside `target`, so that a download of many gigabytes is written only once."""
    require_place_for(target)
    with staging_for(target) as temporary:
        with create_new(temporary) as file:
            response.save(task, file)
        yield temporary


def move_into_place(task: Task, temporary: Path, target: Path, attributes: Attributes) -> None:
    with open(os.open(temporary, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
        if target.exists():
            inherit(target, file.fileno())
        else:
            os.chmod(file.fileno(), attributes.mode_from(stat.S_IFREG | 0o666 & ~current_umask()))
        attributes.apply(task, file.fileno())
        os.fsync(file.fileno())
    temporary.replace(target)
