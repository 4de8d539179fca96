"""Files that the job wrote and deleted between two scans of the folder, which only inotify can report."""

from __future__ import annotations

import contextlib
import ctypes
import os
import posixpath
import struct
import weakref
from typing import Iterator

from clusterctl.node.run.checkpoints import names
from clusterctl.node.run.checkpoints.listing import Listing

_IN_CLOSE_WRITE, _IN_MOVED_TO, _IN_DELETE, _IN_IGNORED = 0x8, 0x80, 0x200, 0x8000
_EVENT = struct.Struct("iIII")
# The kernel's whole queue. There is one read for each scan, or a job that never stops writing would never let it end.
_READ_BYTES = 16384 * (_EVENT.size + 256)
# A login's watches are limited, and its editor and the job need some too.
_MOST_FOLDERS = 1024


class Deletions:
    """It reports nothing where the kernel grants no watch, and nothing that other nodes do on shared storage."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        self._libc = ctypes.CDLL(None)
        has_inotify = hasattr(self._libc, "inotify_init1")  # A lab's loopback nodes may be on macOS.
        self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if has_inotify else -1
        # A watcher that fails to start, as on a full disk, is dropped and made again. A login gets only 128 of these.
        self._close = weakref.finalize(self, os.close, self._descriptor) if self._descriptor >= 0 else None
        self._folders: dict[int, str] = {}
        self._unlisted: set[str] = set()  # Written just after the last scan.

    def read(self, gone: set[str]) -> tuple[set[str], set[str]]:
        """After each scan, given what that found gone: all that was deleted, and those that no scan had listed."""
        deleted: set[str] = set()
        written: set[str] = set()
        for path, mask in self._events():
            (deleted if mask & _IN_DELETE else written).add(path)
        self._watch(self._listing.entered)
        files = self._listing.files
        unlisted = {path for path in written | self._unlisted if path not in files.get(names.top_of(path), ())} - gone
        self._unlisted = (unlisted & written) - deleted
        return deleted, deleted & unlisted

    def close(self) -> None:
        if self._close:
            self._close()
        self._descriptor = -1

    def _watch(self, folders: list[str]) -> None:
        for folder in folders[:_MOST_FOLDERS] if self._descriptor >= 0 and len(self._folders) < _MOST_FOLDERS else ():
            path = os.fsencode(self._listing.folder / folder)
            watch = self._libc.inotify_add_watch(self._descriptor, path, _IN_CLOSE_WRITE | _IN_MOVED_TO | _IN_DELETE)
            if watch >= 0:
                self._folders[watch] = folder

    def _events(self) -> Iterator[tuple[str, int]]:
        data, at = b"", 0
        with contextlib.suppress(BlockingIOError):
            data = os.read(self._descriptor, _READ_BYTES) if self._descriptor >= 0 else b""
        while at < len(data):
            watch, mask, _, length = _EVENT.unpack_from(data, at)
            at += _EVENT.size + length
            if mask & _IN_IGNORED:
                self._folders.pop(watch, None)
            elif watch in self._folders:
                path = posixpath.join(self._folders[watch], os.fsdecode(data[at - length : at].rstrip(b"\0")))
                is_passing = names.is_temporary(path) or path.endswith((".lock", ".pid"))
                if not is_passing and not self._listing.is_excluded(path, is_folder=False):
                    yield path, mask
