"""The copy of the node code that a run keeps. A node is sent each version once, and compiles it once."""

from __future__ import annotations

import contextlib
import fcntl
import json
import marshal
import os
import shutil
import time
import zipfile
import zlib
from importlib.util import MAGIC_NUMBER
from pathlib import Path

from clusterctl.node.blobs import UNUSED_SECONDS
from clusterctl.node.files import replacing
from clusterctl.node.statedir import state_dir

# After the magic number: the flag for "do not compare with the source", and an unused hash.
_UNCHECKED = (1).to_bytes(4, "little") + bytes(8)


def _archive_of(version: str) -> Path:
    return state_dir() / "code" / f"{version}-{MAGIC_NUMBER.hex()}.pyz"


def has(version: str) -> bool:
    try:
        os.utime(_archive_of(version))
    except FileNotFoundError:
        return False
    return True


def keep(version: str, packed: bytes) -> None:
    path = _archive_of(version)
    path.parent.mkdir(exist_ok=True)
    with open(path.parent / "lock", "w") as lock:
        # Of launches that come at once, only one compiles. Where locks do not work, all do, which is harmless.
        with contextlib.suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not has(version):
            _compile(json.loads(zlib.decompress(packed)), path)


def _compile(sources: dict[str, str], path: Path) -> None:
    """With the source too, which another Python, as in a container, falls back on."""
    sources["__main__.py"] = sources["clusterctl/node/run/entry.py"]
    for old in path.parent.glob("*.pyz"):
        if time.time() - old.stat().st_mtime > UNUSED_SECONDS:
            old.unlink(missing_ok=True)
    with replacing(path, 0o644) as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, source in sources.items():
            archive.writestr(name, source)
            code = compile(source, name, "exec", dont_inherit=True)
            archive.writestr(f"{name}c", MAGIC_NUMBER + _UNCHECKED + marshal.dumps(code), zipfile.ZIP_STORED)


def pin(version: str, destination: Path) -> None:
    """A link outlives the cache's own name for it."""
    destination.unlink(missing_ok=True)
    try:
        os.link(_archive_of(version), destination)
    except OSError:
        shutil.copyfile(_archive_of(version), destination)
