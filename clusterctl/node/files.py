"""Writing files so that a reader, or a crash, sees the old content or the new and nothing between."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import json
import os
import shutil
import stat
from pathlib import Path
from typing import Any, BinaryIO, Iterator


def temporary_beside(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{os.urandom(6).hex()}.tmp")


@contextlib.contextmanager
def staging_for(path: Path) -> Iterator[Path]:
    """A free name beside `path`. What is still there at the end is removed, and errors name `path` instead."""
    temporary = temporary_beside(path)
    try:
        yield temporary
    except OSError as error:
        if error.filename in (None, temporary, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def create_new(path: Path, mode: int = 0o600) -> BinaryIO:
    return open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb")


def sync(path: Path | str) -> None:
    """Put a file's content on the disk, or the names that a folder has."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network filesystems cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def replacing(path: Path, mode: int = 0o600, sync_folder: bool = False) -> Iterator[BinaryIO]:
    """A new file that takes the place of `path` once it is whole. `mode` is subject to the umask.

    Without `sync_folder`, a power cut may bring the old file back.
    """
    with staging_for(path) as temporary:
        with create_new(temporary, mode) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
        if sync_folder:
            sync(path.parent)


def replace_with_link(path: Path, text: str) -> None:
    os.symlink(text, temporary := temporary_beside(path))
    os.replace(temporary, path)


def write_atomically(path: Path, data: bytes, sync_folder: bool = False) -> None:
    with replacing(path, sync_folder=sync_folder) as file:
        file.write(data)


def write_json(path: Path, value: Any, sync_folder: bool = False) -> None:
    write_atomically(path, json.dumps(value, indent=1).encode() + b"\n", sync_folder)


def read_json(path: Path) -> Any:
    """None if the file is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def digest_of(path: Path, algorithm: str = "sha256") -> str:
    digest = hashlib.new(algorithm)
    with path.open("rb") as file:
        while block := file.read(1024 * 1024):
            digest.update(block)
    return digest.hexdigest()


def md5_of(path: Path) -> str | None:
    try:
        return digest_of(path, "md5")
    except (ValueError, PermissionError):  # FIPS mode forbids MD5, and a mode that was just set can forbid reading.
        return None


def size_of_tree(root: Path) -> int:
    total = 0
    for folder, _, names in os.walk(root):
        for name in names:
            with contextlib.suppress(OSError):
                total += os.lstat(os.path.join(folder, name)).st_size
    return total


def remove_tree(root: Path) -> None:
    """Remove a folder, read-only folders within it too. Links are removed, never followed."""
    for folder, subfolders, _ in os.walk(root):
        for path in (folder, *(os.path.join(folder, name) for name in subfolders)):
            if not os.path.islink(path) and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                with contextlib.suppress(OSError):
                    os.chmod(path, stat.S_IRWXU)
    # On shared storage several nodes remove the same folder at once.
    shutil.rmtree(root, ignore_errors=True)
    if root.exists():
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(root)


def identity_of(status: os.stat_result) -> str:
    """The same on each machine that mounts the file, which a device number is not."""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns}"


def is_same_time(found: os.stat_result, given: int) -> bool:
    """Some filesystems keep less than nanoseconds; Lustre keeps seconds. The ctime shows what this one keeps."""
    steps = (step for step in (1, 100, 10**3, 10**6, 10**9) if found.st_ctime_ns % step == 0)
    return any(found.st_mtime_ns == given - given % step for step in steps)


def make_private(folder: Path) -> None:
    """A filesystem that has no modes is left as it is."""
    if (mode := folder.stat().st_mode) & 0o077:
        with contextlib.suppress(OSError):
            folder.chmod(stat.S_IMODE(mode) & ~0o077)
