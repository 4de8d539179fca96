"""Keeping each file from the moment it is closed, since the job may replace it before its save is known to be whole."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
from pathlib import Path
from typing import Iterable

from clusterctl.node.files import remove_tree
from clusterctl.node.run.checkpoints.disk import duplicate, make_folders
from clusterctl.node.run.checkpoints.listing import File, Files, file_at
from clusterctl.node.run.checkpoints.names import SMALL_FILE_BYTES
from clusterctl.node.run.checkpoints.parts import Manifest
from clusterctl.node.run.checkpoints.store import Store

# A copy is made only if the job still has room for its next save, and a neighbour for its own.
_ROOM_PER_COPY = 3


class Spool:
    def __init__(self, store: Store, folder: Path, attempt: int, node_rank: int) -> None:
        self.uncopied: set[str] = set()  # For lack of room, though the job may overwrite them.
        self._store, self._folder, self._path = store, folder, store.spool(attempt, node_rank)
        self._kept: dict[tuple[str, File], str] = {}
        self._last: Files = {}
        self._inodes: dict[str, int] = {}
        self._names = itertools.count()

    def keep(self, path: str, file: File, may_be_overwritten: bool) -> None:
        """By a hard link, unless that would not protect it from being overwritten in place."""
        if file.link or (path, file) in self._kept:
            return
        source, target = f"{self._folder}/{path}", f"{self._path}/{next(self._names)}"
        try:
            if not os.path.isdir(self._path):
                self._store.path.mkdir(0o700, parents=True, exist_ok=True)
                self._path.mkdir(parents=True)
            inode = os.lstat(source).st_ino
            is_replaced = self._inodes.get(path, inode) != inode
            self._inodes[path] = inode
            is_copied = file.size <= SMALL_FILE_BYTES
            if not is_copied and may_be_overwritten and not is_replaced:
                is_copied = shutil.disk_usage(self._folder).free > _ROOM_PER_COPY * file.size
                self.uncopied.discard(path) if is_copied else self.uncopied.add(path)
            duplicate(source, target, file, may_link=not is_copied)
            if file.is_same(file_at(source if is_copied else target)):
                self._kept[path, file], self._last[path] = target, file
                return
        except OSError:  # It is gone, or the disk is full, or it cannot be linked, as another user's file cannot.
            pass
        with contextlib.suppress(OSError):
            os.unlink(target)

    def nearest(self, path: str, file: File) -> File | None:
        """That version if it is kept, or else the last one that is."""
        return file if file.link or (path, file) in self._kept else self._last.get(path)

    def sources(self, files: Files) -> dict[str, str]:
        return {path: self._kept.get((path, file)) or f"{self._folder}/{path}" for path, file in files.items()}

    def pin(self, manifest: Manifest) -> bool:
        """False if a file is no longer to be had as it was."""
        files, logs = manifest["files"], set(manifest["logs"])
        staging, sources = self._store.staging(manifest["part"], "pin"), self.sources(files)
        try:
            make_folders(staging, files)
            for path, file in files.items():
                source, place = sources[path], f"{staging}/{path}"
                try:
                    duplicate(source, place, file, may_link=True)
                except OSError:
                    if (path, file) in self._kept:
                        duplicate(source, place, file, may_link=False)
                    else:
                        manifest["unpinned"][path] = place = source
                if not (path in logs or file.link or file.is_same(file_at(place))):
                    return False
            # A restore leaves the job's own file in place if it has the right size and time.
            originals = [f"{self._folder}/{path}" for path, file in files.items() if not file.link]
            self._store.admit(manifest, staging, originals)
        except FileNotFoundError:
            return False
        finally:
            remove_tree(staging.parent)
        return True

    def keep_only(self, wanted: Iterable[Files]) -> None:
        versions = {version for files in wanted for version in files.items()}
        paths = {path for path, _ in versions}
        self._last = {path: file for path, file in self._last.items() if path in paths}
        for version in self._kept.keys() - versions - self._last.items():
            with contextlib.suppress(OSError):
                os.unlink(self._kept.pop(version))
        self.uncopied &= paths
        self._inodes = {path: inode for path, inode in self._inodes.items() if path in paths}

    def close(self) -> None:
        self._kept.clear()
        remove_tree(self._path)
