"""One file on its way: built under another name from blocks, and renamed into place when it is whole."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import threading

from clusterctl.node.files import is_same_time
from clusterctl.node.refusal import Refusal
from clusterctl.node.transfer import partials
from clusterctl.node.transfer.model import BLOCK_BYTES, Entry, checksum, scratch_name, stamp_of
from clusterctl.node.transfer.tree import Tree, open_regular, status_in

# Owners do not travel, so a set-id bit would grant the rights of somebody else.
FILE_MODE_BITS = 0o777

_MISSING, _IN_OLD, _IN_NEW = range(3)


def _was_written(before: os.stat_result, now: os.stat_result) -> bool:
    if now.st_nlink == before.st_nlink:
        return stamp_of(now) != stamp_of(before)
    # One that lost a name has a new ctime, but is still what we compared.
    return (now.st_size, now.st_mtime_ns) != (before.st_size, before.st_mtime_ns)


class Assembly:
    def __init__(self, tree: Tree, entry: Entry, is_dry: bool) -> None:
        self._entry = entry
        self._is_dry = is_dry
        self._is_large = entry["size"] > BLOCK_BYTES
        self._blocks = bytearray(max(1, -(-entry["size"] // BLOCK_BYTES)))
        self._lock = threading.RLock()
        self._is_closed = False
        self._opened = contextlib.ExitStack()
        self._folder, self._name = self._opened.enter_context(tree.parent(entry["path"]))
        self._old = self._keep(open_regular(self._folder, self._name))
        self._old_status = None if self._old is None else os.fstat(self._old)
        self._partial = partials.partial_name(self._name)
        self._earlier = self._keep(open_regular(self._folder, self._partial)) if self._is_large else None
        self._new: int | None = None
        self._new_name: str | None = None

    def _keep(self, file: int | None) -> int | None:
        if file is not None:
            self._opened.callback(os.close, file)
        return file

    def _require_open(self) -> None:
        if self._is_closed:
            raise Refusal("the transfer has ended")

    def _new_file(self) -> int:
        self._require_open()
        if self._new is None:
            if self._is_large and (taken := partials.take(self._folder, self._name)):
                file, name = taken
            else:
                name = scratch_name(os.urandom(16), "tmp")
                file = os.open(name, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self._folder)
            if name == self._partial and self._earlier is not None:
                self._earlier = file
            self._keep(file)
            self._new, self._new_name = file, name
        return self._new

    def reuse(self, offset: int, length: int, digest: str) -> bool:
        """Whether the block is here already, in the old file or in what an interrupted transfer left."""
        with self._lock:
            self._require_open()
            if self._old is not None and checksum(os.pread(self._old, length, offset)) == digest:
                self._blocks[offset // BLOCK_BYTES] = _IN_OLD
                return True
            if self._earlier is None:
                return False
            new = None if self._is_dry else self._new_file()
            if checksum(data := os.pread(self._earlier, length, offset)) != digest:
                return False
            if new not in (None, self._earlier):
                self.write(offset, data)
            self._blocks[offset // BLOCK_BYTES] = _IN_NEW
            return True

    def write(self, offset: int, data: bytes) -> None:
        with self._lock:
            file, written = self._new_file(), 0
            while written < len(data):
                written += os.pwrite(file, data[written:], offset + written)
            self._blocks[offset // BLOCK_BYTES] = _IN_NEW

    def read(self, offset: int, length: int) -> bytes:
        with self._lock:
            self._require_open()
            file = {_IN_OLD: self._old, _IN_NEW: self._new}.get(self._blocks[offset // BLOCK_BYTES])
            return b"" if file is None else os.pread(file, length, offset)

    def finish(self) -> bool:
        """Whether the file's content or mode is not what it was."""
        with self._lock:
            self._require_open()
            old, is_changed = self._old_status, True
            if old and old.st_size == self._entry["size"] and set(self._blocks) == {_IN_OLD}:
                is_changed = not self._has_mode(old)
                if not self._is_dry and not self._adjust_in_place(old):
                    self._complete()
            elif not self._is_dry:
                self._complete()
            if self._is_large and not self._is_dry:
                partials.drop_unused(self._folder, self._name)
            return is_changed

    def _has_mode(self, status: os.stat_result) -> bool:
        return status.st_mode & FILE_MODE_BITS == self._entry["mode"] & FILE_MODE_BITS

    def _adjust_in_place(self, old: os.stat_result) -> bool:
        assert self._old is not None
        if old.st_nlink > 1:  # Its other names may be outside the destination.
            return self._has_mode(old) and is_same_time(old, self._entry["mtime"])
        try:
            self._set_mode_and_time(self._old)
        except PermissionError:  # Somebody else's file can still be replaced.
            return False
        return True

    def _complete(self) -> None:
        if _MISSING in self._blocks:
            raise Refusal(f"{self._name} did not arrive whole", "Run the command again.")
        new, size = self._new_file(), self._entry["size"]
        if _IN_OLD in self._blocks:
            assert self._old is not None and self._old_status
            for offset in range(0, size, BLOCK_BYTES):
                if self._blocks[offset // BLOCK_BYTES] == _IN_OLD:
                    self.write(offset, os.pread(self._old, min(BLOCK_BYTES, size - offset), offset))
            if _was_written(self._old_status, os.fstat(self._old)):
                raise Refusal(f"{self._name} was written to while it was being replaced", "Run the command again.")
        if self._is_large:
            os.ftruncate(new, size)
        old = status_in(self._folder, self._name)
        # A new small file has nothing to lose in a power cut, and to sync each would take most of the time.
        if old or self._is_large:
            os.fsync(new)
        else:
            os.close(os.dup(new))  # NFS reports a full disk only at a close.
        try:
            if old and os.geteuid() == 0 and stat.S_ISREG(old.st_mode):
                with contextlib.suppress(OSError):
                    os.fchown(new, old.st_uid, old.st_gid)
            self._set_mode_and_time(new)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):  # FAT, and mounted buckets.
                raise
        assert self._new_name
        os.rename(self._new_name, self._name, src_dir_fd=self._folder, dst_dir_fd=self._folder)
        self._new_name = None

    def _set_mode_and_time(self, file: int) -> None:
        status = os.fstat(file)
        if status.st_mtime_ns != self._entry["mtime"]:
            os.utime(file, ns=(status.st_atime_ns, self._entry["mtime"]))
        if not self._has_mode(status):
            os.fchmod(file, self._entry["mode"] & FILE_MODE_BITS)

    def _is_superseded(self) -> bool:
        """Whether another transfer has put the file in place meanwhile, as one does after our link was cut."""
        now = status_in(self._folder, self._name)
        if not now or not stat.S_ISREG(now.st_mode):
            return False
        return not (self._old_status and os.path.samestat(now, self._old_status))

    def close(self, resumable: bool) -> None:
        with self._lock:
            with contextlib.suppress(OSError):
                if self._new_name and not (resumable and self._new_name == self._partial and not self._is_superseded()):
                    os.unlink(self._new_name, dir_fd=self._folder)
            self._new_name, self._is_closed = None, True
            self._opened.close()
