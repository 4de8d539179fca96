"""Finding, fetching, checking and unpacking a saved image."""

from __future__ import annotations

import os
import threading
import zipfile
from pathlib import Path
from typing import Callable

from clusterctl.node import agent
from clusterctl.node.files import digest_of
from clusterctl.node.images import scratch, store
from clusterctl.node.images.engines import Engine
from clusterctl.node.modules.task import Task
from clusterctl.node.modules.transfers.http import Request, open_url
from clusterctl.node.refusal import Refusal

_ZIP, _XZ = b"PK\x03\x04", b"\xfd7zX"


def locate(written: str) -> tuple[str, int] | None:
    """Its real path and its size."""
    path = os.path.realpath(Path.home() / os.path.expanduser(written))
    return (path, os.path.getsize(path)) if os.path.isfile(path) and os.access(path, os.R_OK) else None


def download_and_tell(url: str, path: str) -> int:
    tell = agent.caller()
    return download(url, path, lambda percent: tell("percent", str(percent)))


def download(url: str, path: str, tell: Callable[[int], None], cancelled: threading.Event = agent.cancelled) -> int:
    """Gives its size."""
    size = percent = 0
    # A checksum is of the file as it was published, whatever the server calls its encoding.
    with open_url(Task(False, False, {}), Request(url, decompress=False)) as response, open(path, "wb") as file:
        response.require_success()
        length = response.headers.get("Content-Length", "")
        total = int(length) if length.isdecimal() else 0
        scratch.require_room({os.path.dirname(path): total})
        for block in response.blocks():
            if cancelled.is_set():
                raise Refusal("the download was called off")
            size += file.write(block)
            if total and 100 * size // total > percent:
                percent = 100 * size // total
                tell(percent)
    return size


def verify(path: str, checksum: str) -> None:
    algorithm = checksum.partition(":")[0]
    if (found := f"{algorithm}:{digest_of(Path(path), algorithm)}") != checksum:
        fix = "Nothing of it was loaded. Get the file again, or correct the container's 'checksum'."
        raise Refusal(f"the tarball's checksum is {found}, and the job says {checksum}", fix)


def load(engine: Engine, path: str, checksum: str, wanted: str | None, name: str) -> store.Image:
    """The engines undo gzip, bzip2 and zstd themselves. They know no zip, and Docker's xz needs a program."""
    verify(path, checksum)
    with open(path, "rb") as file:
        magic = file.read(4)
    if magic == _XZ:
        import lzma  # Not every Python is built with it.

        with lzma.open(path) as stream:
            return store.load(engine, stream, wanted, name)
    if magic != _ZIP:
        return store.load(engine, path, wanted, name)
    try:
        with zipfile.ZipFile(path) as archive:
            member = max(archive.infolist(), key=lambda each: each.file_size)
            scratch.require_room({engine["store"]: 2 * member.file_size})
            with archive.open(member) as unzipped:
                return store.load(engine, unzipped, wanted, name)
    except (zipfile.BadZipFile, RuntimeError, ValueError) as error:
        raise Refusal(f"cannot unzip the tarball: {error}", "Unzip it yourself, and name what it holds.") from None
