"""Copying and syncing a checkpoint's files, of which there may be so many that a `Path` for each is too slow."""

from __future__ import annotations

import contextlib
import ctypes
import os
import shutil
from pathlib import Path
from typing import Collection, Iterable

from clusterctl.node.files import sync
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.checkpoints.listing import File
from clusterctl.node.run.checkpoints.names import SMALL_FILE_BYTES

# Our copies never take the last of a disk.
_HEADROOM_BYTES = 16 * 1024**2
# Each sync waits for the disk. For more files than this it is faster to sync their filesystem, others' writes and all.
_MOST_SINGLE_SYNCS = 64


def require_room(path: Path, needed: int, what: str) -> None:
    if not has_room(path, needed):
        raise Refusal(f"no room for {what} in {path.parent}: it takes {needed / 2**20:,.0f} MiB, more than is free")


def has_room(path: Path, needed: int) -> bool:
    free = shutil.disk_usage(next(filter(os.path.isdir, (path, *path.parents)))).free
    return needed <= 0 or free >= needed + _HEADROOM_BYTES


def folders_of(paths: Iterable[str]) -> set[str]:
    return {path.rpartition("/")[0] for path in paths}


def make_folders(root: Path, paths: Iterable[str]) -> None:
    for folder in folders_of(paths):
        os.makedirs(root / folder, exist_ok=True)


def duplicate(source: str, target: str, file: File, may_link: bool) -> None:
    if file.link:
        os.symlink(file.link, target)
    elif may_link:
        os.link(source, target)
    elif file.size > SMALL_FILE_BYTES:
        shutil.copyfile(source, target)
        stamp(target, file)
    else:
        with open(source, "rb", buffering=0) as original, open(target, "xb", buffering=0) as copy:
            content = original.readall()
            while content:  # A write to a disk that is nearly full may take only a part.
                content = content[copy.write(content) :]
            stamp(copy.fileno(), file)


def stamp(target: str | int, file: File) -> None:
    os.chmod(target, file.mode)
    os.utime(target, ns=(file.mtime, file.mtime))


def sync_all(files: Collection[str], named: Iterable[str] = ()) -> None:
    """Put the content of `files` on the disk, and every folder on the way to them and to `named`.

    After a power cut, a file that was never synced can be missing, or have the right size and the wrong content.
    """
    folders: set[str] = set()
    for folder in folders_of((*files, *named)):
        while folder and folder not in folders:
            folders.add(folder)
            folder = "" if os.path.ismount(folder) else os.path.dirname(folder)
    if len(files) + len(folders) > _MOST_SINGLE_SYNCS and _sync_filesystems(folders):
        return
    for path in files:
        with contextlib.suppress(FileNotFoundError):  # The job may delete its own at any time.
            sync(path)
    for path in folders:
        with contextlib.suppress(FileNotFoundError, PermissionError):  # What we cannot read, we have not made.
            sync(path)


def _sync_filesystems(folders: Iterable[str]) -> bool:
    """False where that cannot be done, as on macOS, or fails: the error may be about another program's file."""
    try:
        for folder in {os.stat(each).st_dev: each for each in sorted(folders)}.values():
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                if ctypes.CDLL(None).syncfs(descriptor):
                    return False
            finally:
                os.close(descriptor)
    except (AttributeError, OSError):
        return False
    return True
