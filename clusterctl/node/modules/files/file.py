"""The `file`, `stat` and `slurp` modules, and the node's half of `copy` and `template`."""

from __future__ import annotations

import base64
import io
import os
import shutil
import stat as stat_bits
from pathlib import Path
from typing import Literal

from clusterctl.node import blobs
from clusterctl.node.files import digest_of, temporary_beside
from clusterctl.node.modules.attributes import Attributes, diff_of, replace_content
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task


@module({"dest": "path", "name": "path"})
def file(
    task: Task,
    *,
    path: str,
    state: Literal["absent", "directory", "file", "link"] | None = None,
    src: str | None = None,
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
) -> Result:
    """Make a folder or a link, remove a path, or set its owner and mode."""
    target = task.path(path)
    attributes = Attributes.parse(task, mode, owner, group)
    state = state or ("directory" if target.is_dir() else "file")
    if state == "absent":
        changed = _remove(task, target)
    elif state == "directory":
        changed = make_folders(task, target, attributes)
    elif state == "link":
        changed = _link(task, target, src)
        changed |= target.exists() and attributes.apply(task, target)
    elif target.is_file():
        changed = attributes.apply(task, target)
    else:
        raise Failed(f"{target} is not a file")
    return {"changed": changed, "path": str(target), "state": state}


def _remove(task: Task, path: Path) -> bool:
    if not os.path.lexists(path):
        return False
    if not task.check:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    return True


def make_folders(task: Task, path: Path, attributes: Attributes) -> bool:
    if path.is_dir():
        return attributes.apply(task, path)
    if os.path.lexists(path):
        raise Failed(f"{path} exists and is not a folder")
    if not task.check:
        for folder in reversed([each for each in (path, *path.parents) if not each.exists()]):
            folder.mkdir(exist_ok=True)
            attributes.apply(task, folder)
    return True


def _link(task: Task, path: Path, src: str | None) -> bool:
    if src is None:
        raise Failed("a link needs 'src'")
    destination = task.expand(src)
    if not (path.parent / destination).exists():
        raise Failed(f"the link's target {destination} does not exist")
    if path.is_symlink() and os.readlink(path) == destination:
        return False
    if path.exists() and not path.is_symlink():
        raise Failed(f"{path} exists and is not a link")
    if not task.check:
        temporary = temporary_beside(path)
        temporary.symlink_to(destination)
        temporary.replace(path)
    return True


@module({"dest": "path", "name": "path"}, only_looks=True)
def stat(task: Task, *, path: str, follow: bool = False, get_checksum: bool = True) -> Result:
    """Describe a path."""
    target = task.path(path)
    try:
        status = os.stat(target, follow_symlinks=follow)
    except (FileNotFoundError, NotADirectoryError):
        return {"stat": {"exists": False}}
    facts = {
        "exists": True,
        "path": str(target),
        "isdir": stat_bits.S_ISDIR(status.st_mode),
        "isreg": stat_bits.S_ISREG(status.st_mode),
        "islnk": stat_bits.S_ISLNK(status.st_mode),
        "mode": f"{stat_bits.S_IMODE(status.st_mode):04o}",
        "uid": status.st_uid,
        "gid": status.st_gid,
        "size": status.st_size,
        "mtime": status.st_mtime,
        "readable": os.access(target, os.R_OK),
        "writeable": os.access(target, os.W_OK),
        "executable": os.access(target, os.X_OK),
    }
    if get_checksum and facts["isreg"] and facts["readable"]:
        facts["checksum"] = digest_of(target, "sha1")
    return {"stat": facts}


@module({"path": "src"}, only_looks=True)
def slurp(task: Task, *, src: str) -> Result:
    """Read a file, as base64."""
    return {
        "content": base64.b64encode(task.path(src).read_bytes()).decode(),
        "encoding": "base64",
        "source": src,
    }


def put(
    task: Task,
    *,
    dest: str,
    name: str | None,
    checksum: str,
    force: bool,
    mode: str | int | None,
    owner: str | None,
    group: str | None,
    content: bytes | None = None,
    incoming: str | None = None,
) -> Result:
    """Given neither `content` nor `incoming`, answers with `needs_content` if the file differs."""
    path = task.path(dest)
    attributes = Attributes.parse(task, mode, owner, group)
    if dest.endswith("/") or path.is_dir():
        if name is None:
            raise Failed(f"{path} is a folder, and 'content' needs a file's name")
        path = path / name
        make_folders(task, path.parent, Attributes(None, None, None))
    result: Result = {"dest": str(path), "checksum": checksum}
    if path.exists() and not force:
        return {**result, "changed": False}
    if path.is_file() and not path.is_symlink() and digest_of(path, "sha1") == checksum:
        return {**result, "changed": attributes.apply(task, path)}
    result.update(changed=True, **diff_of(task, path, content))
    if task.check:
        return result
    if not path.parent.is_dir():
        raise Failed(f"the folder {path.parent} does not exist")
    if content is not None:
        replace_content(task, path, io.BytesIO(content), attributes)
    elif incoming is None:
        return {"needs_content": True}
    else:
        staged = blobs.incoming_path(incoming)
        try:
            blobs.require_same(digest_of(staged, "sha1"), checksum)
            with staged.open("rb") as source:
                replace_content(task, path, source, attributes)
        finally:
            staged.unlink()
    return result
