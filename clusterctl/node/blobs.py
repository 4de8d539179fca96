"""File contents by digest, so that a second launch sends only what changed."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import hashlib
import os
import shutil
import time
from pathlib import Path
from typing import Collection, Iterator, TypedDict

from clusterctl.node.files import digest_of, temporary_beside
from clusterctl.node.refusal import Refusal
from clusterctl.node.statedir import state_dir

UNUSED_SECONDS = 7 * 86400
_SOURCE_SUFFIXES = (".py", ".pyi", ".pyx", ".sh", ".c", ".cc", ".cpp", ".cu", ".cuh", ".go", ".h", ".hpp", ".rs")


class _EntryBase(TypedDict):
    path: str
    mode: int


class Entry(_EntryBase, total=False):
    """A file has a digest and a link has a target. What has neither is a folder."""

    digest: str
    link: str
    is_asked_for: bool  # By its name, in .clusterctlignore.
    needs_target: bool  # A link that works on the controller, to something that does not travel.


def is_source(path: str) -> bool:
    """Whether it is a program's text, which is what the user wrote whatever is in it."""
    return path.endswith(_SOURCE_SUFFIXES)


def _folder(name: str) -> Path:
    folder = state_dir() / name
    folder.mkdir(exist_ok=True)
    return folder


def incoming_path(name: str) -> Path:
    return _folder("incoming") / name


def receive(name: str, offset: int, data: bytes) -> None:
    with open(os.open(incoming_path(name), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.seek(offset)
        file.write(data)


def missing(digests: list[str]) -> list[str]:
    """Those not held whole. The others are marked as just used. All are safe from `sweep` until `release`."""
    folder = _folder("blobs")
    with _cache_locked(), contextlib.suppress(OSError):
        os.write(_claim(), "".join(f"{digest}\n" for digest in digests).encode())
    absent = []
    for digest in digests:
        try:
            # Blobs are written without fsync, so a power cut can have damaged one.
            if digest_of(folder / digest) == digest:
                os.utime(folder / digest)
                continue
        except FileNotFoundError:
            pass
        absent.append(digest)
    return absent


def keep(contents: dict[str, bytes]) -> None:
    folder = _folder("blobs")
    for digest, data in contents.items():
        require_same(hashlib.sha256(data).hexdigest(), digest)
        temporary = temporary_beside(folder / digest)
        temporary.write_bytes(data)
        temporary.replace(folder / digest)


def location() -> str:
    return os.path.realpath(_folder("blobs"))


def require_same(found: str, expected: str) -> None:
    if found != expected:
        raise Refusal("a file changed while it was being sent", "Try again once nothing is writing to it.")


def materialize(entries: list[Entry], root: Path) -> None:
    """Copies, not links: a job may edit its own files."""
    folder = _folder("blobs")
    for entry in entries:
        path = root / entry["path"]
        if "link" in entry:
            path.symlink_to(entry["link"])
        elif "digest" in entry:
            shutil.copyfile(folder / entry["digest"], path)
            path.chmod(entry["mode"] & 0o777)
        else:
            path.mkdir(mode=entry["mode"] & 0o777 | 0o700)


@contextlib.contextmanager
def _cache_locked() -> Iterator[None]:
    with open(state_dir() / "blobs.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@functools.lru_cache(maxsize=None)
def _claim() -> int:
    """A file of the digests that this process is about to use. It counts for as long as its lock is held."""
    file = os.open(_folder("claims") / os.urandom(8).hex(), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    fcntl.flock(file, fcntl.LOCK_EX)
    return file


def release() -> None:
    if _claim.cache_info().currsize:
        os.ftruncate(_claim(), 0)


def _claimed() -> set[str]:
    digests: set[str] = set()
    for path in _folder("claims").iterdir():
        with open(path) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                digests.update(file.read().split())
            else:
                path.unlink()
    return digests


def sweep(used: Collection[str]) -> None:
    """Drops all but these, and those that a launch is about to use."""
    with _cache_locked():
        claimed = _claimed()
        for path in _folder("blobs").iterdir():
            is_arriving = claimed and path.name.startswith(".")
            if path.name not in used and path.name not in claimed and not is_arriving:
                path.unlink(missing_ok=True)


def prune() -> None:
    with _cache_locked():
        _claimed()
    for path in (*_folder("blobs").iterdir(), *_folder("incoming").iterdir()):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > UNUSED_SECONDS:
                path.unlink()
