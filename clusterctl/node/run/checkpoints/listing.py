"""Scanning the job's checkpoint folder, and finding which of its files are open for writing."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
from pathlib import Path
from typing import Collection, Dict, Iterable, Iterator, NamedTuple, Sequence

from clusterctl.node.run.checkpoints import names

_COLD_ENTRIES_PER_SCAN = 2
_NOT_THE_JOBS = (".clusterctl-", "clusterctl.set-aside", "lost+found")


class File(NamedTuple):
    size: int
    mtime: int  # Nanoseconds; 0 for a link.
    mode: int
    link: str

    def is_same(self, other: File | None) -> bool:
        return other is not None and (self.size, self.mtime, self.link) == (other.size, other.mtime, other.link)


Files = Dict[str, File]  # By path, from the checkpoint folder.


def file_at(path: Path | str) -> File | None:
    """None for what is neither a file nor a link."""
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return File(0, 0, 0, os.readlink(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    is_file = stat.S_ISREG(status.st_mode)
    return File(status.st_size, status.st_mtime_ns, status.st_mode & 0o777, "") if is_file else None


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except (FileNotFoundError, NotADirectoryError):
        return []


class Listing:
    """Old checkpoints may be many, so each scan goes into only a few of those whose top has not changed."""

    def __init__(self, folder: Path, exclude: Sequence[tuple[str, bool]] = ()) -> None:
        self.folder = folder
        self.files: dict[str, Files] = {}  # By top-level entry.
        self.empty_folders: list[str] = []  # Of the entries that the last scan went into.
        self.entered: list[str] = []  # The folders that the last scan went into.
        self._rules = list(exclude)
        self._tops: dict[str, tuple[int, int, int]] = {}
        self._rotation = 0

    def scan(self, hot: Collection[str] | None = None) -> tuple[Files, set[str]]:
        """The files that are new or changed, and those that are gone. With no `hot`, it goes into every entry."""
        files, tops = {}, {}
        self._rotation += _COLD_ENTRIES_PER_SCAN
        self.empty_folders, self.entered = [], [""]
        count = len(self._tops) or 1
        for at, entry in enumerate(self._top_entries()):
            with contextlib.suppress(FileNotFoundError):
                name, status = entry.name, entry.stat(follow_symlinks=False)
                tops[name] = status.st_ino, status.st_mtime_ns, status.st_size
                is_cold = hot is not None and name not in hot and names.entry_of(name).is_checkpoint
                is_due = (at + self._rotation) % count < _COLD_ENTRIES_PER_SCAN
                is_known = is_cold and not is_due and tops[name] == self._tops.get(name)
                files[name] = self.files[name] if is_known else self._files_under(name, stat.S_ISDIR(status.st_mode))
        changed: Files = {}
        gone: set[str] = set()
        for name in files.keys() | self.files.keys():
            if (now := files.get(name, {})) is not (before := self.files.get(name, {})):
                changed.update({path: file for path, file in now.items() if not file.is_same(before.get(path))})
                gone |= before.keys() - now.keys()
        self.files, self._tops = files, tops
        return changed, gone

    def _top_entries(self) -> Iterator[os.DirEntry[str]]:
        """The job writes on during a scan. Listing the numbered last keeps `latest` from being newer than they are."""
        for is_numbered in (False, True):
            for entry in _entries(self.folder):
                if not entry.name.startswith(_NOT_THE_JOBS) and names.entry_of(entry.name).is_checkpoint == is_numbered:
                    yield entry

    def is_excluded(self, path: str, is_folder: bool) -> bool:
        if not self._rules:
            return False
        from clusterctl.node.transfer.source import is_excluded  # Other runs are spared its imports.

        return is_excluded(path, is_folder, self._rules)

    def _files_under(self, path: str, is_folder: bool) -> Files:
        if self.is_excluded(path, is_folder):
            return {}
        if not is_folder:
            return {path: file} if (file := file_at(f"{self.folder}/{path}")) else {}
        files: Files = {}
        self.entered.append(path)
        if not (entries := _entries(self.folder / path)):
            self.empty_folders.append(path)
        for entry in entries:
            files.update(self._files_under(f"{path}/{entry.name}", entry.is_dir(follow_symlinks=False)))
        return files

    def everything(self) -> Files:
        return {path: file for files in self.files.values() for path, file in files.items()}

    def under(self, path: str) -> Files:
        files = self.files.get(names.top_of(path), {})
        return {each: file for each, file in files.items() if f"{each}/".startswith(f"{path}/")}


def signature(files: Files) -> str:
    described = sorted((path, file.size, file.mtime, file.link) for path, file in files.items())
    return hashlib.sha256(ascii(described).encode()).hexdigest()[:16]


def open_for_writing(folder: Path, paths: Iterable[str]) -> set[str]:
    """By inode, since a container may know the folder by another path."""
    inodes, basenames, found = {}, set(), set()
    for path in paths:
        with contextlib.suppress(OSError):
            inodes[os.lstat(folder / path).st_ino] = path
            basenames.add(os.path.basename(path))
    for process in _entries(Path("/proc")) if inodes else ():
        with contextlib.suppress(OSError):
            for number in os.listdir(f"{process.path}/fd") if process.name.isdigit() else ():
                link = f"{process.path}/fd/{number}"
                with contextlib.suppress(OSError, KeyError):
                    # The name comes first: to stat a stranger's file on a dead mount would hang.
                    if os.path.basename(os.readlink(link)) in basenames and os.lstat(link).st_mode & stat.S_IWUSR:
                        found.add(inodes[os.stat(link).st_ino])
    return found
