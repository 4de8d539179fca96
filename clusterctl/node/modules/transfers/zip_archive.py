"""Unpacking a zip file as unzip would, on a node that need not have it."""

from __future__ import annotations

import contextlib
import os
import posixpath
import shutil
import stat
import struct
import time
import zipfile
import zlib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Iterator

from clusterctl.node.files import create_new, staging_for
from clusterctl.node.modules.modes import current_umask
from clusterctl.node.modules.task import Failed, Result
from clusterctl.node.modules.transfers.members import Member, Unpacking

_UNIX = 3
_HAS_UTF8_NAME = 0x800
_EXTENDED_TIMESTAMP = 0x5455
_BLOCK_BYTES = 1024 * 1024
# -o and -q ask for what is done anyway.
_OPTIONS = ("-j", "-o", "-q", "-qq")


class ZipArchive:
    def __init__(self, wanted: Unpacking) -> None:
        self.wanted = wanted
        if refused := [option for option in wanted.extra_opts if option not in _OPTIONS]:
            raise Failed(f"for a zip file, 'extra_opts' may have {', '.join(_OPTIONS)}, but not '{refused[0]}'")
        with self._opened() as archive:
            entries = {_name_of(entry): entry for entry in archive.infolist()}
        self.names = chosen_names(list(entries), wanted.include, wanted.exclude)
        flat, umask = "-j" in wanted.extra_opts, current_umask()
        places = {posixpath.basename(name) if flat else name.lstrip("/"): entries[name] for name in self.names}
        self._entries = {_member(name, entry, umask): entry for name, entry in places.items() if name}
        self.members = list(self._entries)
        self._stale: list[Member] = []

    def is_unpacked(self) -> bool:
        self._stale = [member for member in self.members if not self._is_in_place(member)]
        return not self._stale

    def unpack(self) -> Result:
        """Only what `is_unpacked` found wanting."""
        folders = [member for member in self._stale if member.name.endswith("/")]
        with self._opened() as archive:
            for member in self._stale:
                path = self.wanted.dest / member.name
                if member.name.endswith("/"):
                    path.mkdir(parents=True, exist_ok=True)
                else:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    self._write(archive, member, path)
        for member in sorted(folders, reverse=True):  # Last, since a folder may be read-only.
            os.utime(self.wanted.dest / member.name, (member.mtime, member.mtime))
            os.chmod(self.wanted.dest / member.name, member.mode)
        return {"extract_results": {"rc": 0, "out": "", "err": ""}}

    def _is_in_place(self, member: Member) -> bool:
        path, entry = self.wanted.dest / member.name, self._entries[member]
        if member.name.endswith("/") or not os.path.lexists(path):
            return path.is_dir()
        status = path.lstat()
        if self.wanted.keep_newer and status.st_mtime > member.mtime:
            return True
        if member.is_link:
            return path.is_symlink() and zlib.crc32(os.readlink(bytes(path))) == entry.CRC
        right_mode = self.wanted.attributes.mode is not None or stat.S_IMODE(status.st_mode) == member.mode
        alike = stat.S_ISREG(status.st_mode) and right_mode and status.st_size == entry.file_size
        return alike and _crc_of(path) == entry.CRC

    def _write(self, archive: zipfile.ZipFile, member: Member, path: Path) -> None:
        with staging_for(path) as temporary:
            with archive.open(self._entries[member]) as source:
                if member.is_link:
                    os.symlink(source.read(_BLOCK_BYTES), temporary)
                else:
                    with create_new(temporary) as file:
                        shutil.copyfileobj(source, file, _BLOCK_BYTES)
                        os.chmod(file.fileno(), self.wanted.attributes.mode_from(stat.S_IFREG | member.mode))
            os.utime(temporary, (member.mtime, member.mtime), follow_symlinks=False)
            temporary.replace(path)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.wanted.archive) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, struct.error) as error:
            raise Failed(f"cannot read the zip file: {error}") from None


def chosen_names(names: list[str], include: list[str], exclude: list[str]) -> list[str]:
    for pattern in include:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise Failed(f"the archive has nothing that matches '{pattern}'")
    included = [name for name in names if any(fnmatchcase(name, pattern) for pattern in include or ["*"])]
    return [name for name in included if not any(fnmatchcase(name, pattern) for pattern in exclude)]


def _name_of(entry: zipfile.ZipInfo) -> str:
    if entry.create_system != _UNIX:
        return entry.filename.replace("\\", "/")
    with contextlib.suppress(UnicodeEncodeError):
        if not entry.flag_bits & _HAS_UTF8_NAME:
            return os.fsdecode(entry.filename.encode("cp437"))  # Python has taken a Unix name for one of DOS.
    return entry.filename


def _member(name: str, entry: zipfile.ZipInfo, umask: int) -> Member:
    mode = entry.external_attr >> 16 if entry.create_system == _UNIX else 0
    permissions = mode & 0o777 or (0o777 if name.endswith("/") else 0o666) & ~umask
    return Member(name, permissions, _mtime_of(entry), stat.S_ISLNK(mode))


def _mtime_of(entry: zipfile.ZipInfo) -> float:
    fields = entry.extra
    while len(fields) >= 9:
        kind, size, flags, mtime = struct.unpack_from("<HHBI", fields)
        if kind == _EXTENDED_TIMESTAMP and size >= 5 and flags & 1:
            return float(mtime)
        fields = fields[4 + size :]
    return time.mktime((*entry.date_time, 0, 0, -1))


def _crc_of(path: Path) -> int:
    crc = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            crc = zlib.crc32(block, crc)
    return crc
