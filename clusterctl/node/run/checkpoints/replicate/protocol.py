"""Parts on the wire: lines of JSON, and each file's bytes followed by its checksum."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import ssl
import time
import zlib
from pathlib import Path
from typing import Any, BinaryIO, Callable, Iterator

from clusterctl.node.refusal import Refusal
from clusterctl.node.run.checkpoints.listing import File, file_at
from clusterctl.node.run.checkpoints.parts import Manifest, checked_manifest, id_of
from clusterctl.node.run.checkpoints.store import Store, duplicate, require_room

DIAL_SECONDS = 5
SILENCE_SECONDS = 300
_BLOCK_BYTES = 256 * 1024
_MAX_LINE_BYTES = 256 * 1024**2


def say(stream: BinaryIO, message: dict[str, Any]) -> None:
    stream.write(json.dumps(message).encode() + b"\n")
    stream.flush()


def hear(stream: BinaryIO) -> dict[str, Any]:
    if not (line := stream.readline(_MAX_LINE_BYTES)).endswith(b"\n"):
        raise Refusal("the connection was closed")
    try:
        message = dict(json.loads(line))
    except (TypeError, ValueError):
        raise Refusal("a message was garbled") from None
    if "refusal" in message:
        raise Refusal(str(message["refusal"]))
    return message


@contextlib.contextmanager
def calling(address: tuple[str, int], context: ssl.SSLContext, patience: float = SILENCE_SECONDS) -> Iterator[BinaryIO]:
    with socket.create_connection(address, DIAL_SECONDS) as raw, context.wrap_socket(raw) as link:
        link.settimeout(patience)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with link.makefile("rwb") as stream:
            yield stream  # type: ignore[misc]


class Throttle:
    def __init__(self, rate: int) -> None:
        self._rate = rate
        self._due = time.monotonic()

    def spend(self, size: int) -> None:
        # Time lost to a slow disk is not made up with a burst.
        self._due = max(self._due, time.monotonic() - 0.05) + size / self._rate
        time.sleep(max(self._due - time.monotonic(), 0))


def checksum_of(path: Path) -> int:
    checksum = 0
    with open(path, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return checksum


def send_part(stream: BinaryIO, store: Store, manifest: Manifest, pace: Callable[[int], None] | None = None) -> None:
    say(stream, dict(manifest))
    paths = list(manifest["files"])
    for path in (paths[number] for number in hear(stream)["wanted"]):
        file, place, checksum = manifest["files"][path], store.source_of(manifest, path), 0
        with open(place, "rb") as source:
            for left in range(file.size, 0, -_BLOCK_BYTES):
                block = source.read(size := min(left, _BLOCK_BYTES)).ljust(size, b"\0")
                checksum = zlib.crc32(block, checksum)
                if pace:
                    pace(size)
                stream.write(block)
        if not file.is_same(file_at(place)) and path not in manifest["logs"]:
            raise Refusal(f"{path} changed while it was being copied")
        if manifest["checksums"].get(path, checksum) != checksum:
            store.drop(id_of(manifest["part"]))
            raise Refusal(f"the copy of {path} is damaged")
        say(stream, {"checksum": checksum})
    hear(stream)


def receive_part(stream: BinaryIO, store: Store, purpose: str, kept_free: int = 0) -> None:
    """Files that an earlier try or an earlier version of the part brought are not sent again.

    Room for `kept_free` more parts of its size must remain, since the job's own saves come first.
    """
    manifest = checked_manifest(hear(stream))
    part, files = manifest["part"], manifest["files"]
    staging = store.staging(part, purpose)
    for known in (each for each in store.latest(part["attempt"], part["node_rank"]) if not each["root"]):
        for path, file in files.items():
            if file.is_same(known["files"].get(path)) and not os.path.lexists(staging / path):
                with contextlib.suppress(OSError):
                    duplicate(store.source_of(known, path), staging / path, file, may_link=True)
                    manifest["checksums"].update({p: sum_ for p, sum_ in known["checksums"].items() if p == path})
    lacking = {path: file for path, file in files.items() if not file.is_same(file_at(staging / path))}
    require_room(store.path, sum(file.size for file in lacking.values()) * (1 + kept_free), f"a copy of {part['name']}")
    say(stream, {"wanted": [at for at, path in enumerate(files) if path in lacking and not files[path].link]})
    for path, file in lacking.items():
        target = staging / path
        if target.parent.resolve() != (staging.resolve() / path).parent:
            raise Refusal(f"a part may not have the path {path!r}")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        if file.link:
            os.symlink(file.link, target)
        else:
            manifest["checksums"][path] = _receive_file(stream, target, file)
            files[path] = file_at(target) or file  # This filesystem's times may be coarser.
    store.admit({**manifest, "root": None, "unpinned": {}}, staging)
    say(stream, {})


def _receive_file(stream: BinaryIO, target: Path, file: File) -> int:
    """Its time is set last, and so tells that it is whole."""
    checksum = 0
    with open(target, "xb") as sink:
        for left in range(file.size, 0, -_BLOCK_BYTES):
            if len(block := stream.read(size := min(left, _BLOCK_BYTES))) < size:
                raise Refusal("the connection was closed")
            checksum = zlib.crc32(block, checksum)
            sink.write(block)
        if hear(stream).get("checksum") != checksum:
            raise Refusal(f"{target.name} was damaged on its way")
        sink.flush()
        os.fsync(sink.fileno())
    os.chmod(target, file.mode | 0o400)
    os.utime(target, ns=(file.mtime, file.mtime))
    return checksum
