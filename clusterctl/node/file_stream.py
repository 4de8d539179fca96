"""One file from node to node: its bytes, and then a message with their checksum. Both ends already know its size."""

from __future__ import annotations

import os
import time
import zlib
from typing import BinaryIO, Callable

from clusterctl.node import messages
from clusterctl.node.refusal import Refusal

_BLOCK_BYTES = 256 * 1024
# Two writes that are closer together than this can leave a file with the same time. Lustre keeps only seconds.
_KERNEL_TICK_NS, _SECOND_NS = 20_000_000, 10**9


class Damaged(Refusal):
    """The sender's own file no longer has the checksum that it was stored with."""


def checksum_of(file: BinaryIO) -> int:
    checksum = 0
    while block := file.read(_BLOCK_BYTES):
        checksum = zlib.crc32(block, checksum)
    return checksum


def send(
    stream: BinaryIO,
    path: os.PathLike[str] | str,
    name: str,
    size: int,
    mtime: int | None,
    stored_checksum: int | None = None,
    throttle: Callable[[int], None] | None = None,
) -> None:
    """Send the version of a file that has this size and `mtime`. Without one it is a log, and may grow meanwhile.

    `name` is for errors. The caller flushes the stream, so that small files share packets.
    """
    checksum = 0
    with open(path, "rb", buffering=0) as file:
        before, opened_at = os.fstat(file.fileno()), time.time_ns()
        left = size
        while left:
            # A file that has shrunk is padded, so that the receiver does not take the next message for content.
            block = file.read(min(left, _BLOCK_BYTES)) or bytes(min(left, _BLOCK_BYTES))
            checksum, left = zlib.crc32(block, checksum), left - len(block)
            if throttle:
                throttle(len(block))
            stream.write(block)
        if mtime is not None:
            after = os.fstat(file.fileno())
            is_changed = (after.st_size, after.st_mtime_ns) != (size, mtime)
            if not is_changed and _may_hide_a_write(before, after, opened_at):
                file.seek(0)
                is_changed = checksum_of(file) != checksum
            if is_changed:
                raise Refusal(f"{name} changed while it was being copied")
    if stored_checksum not in (None, checksum):
        raise Damaged(f"the copy of {name} is damaged")
    stream.write(messages.encode({"checksum": checksum}))


def _may_hide_a_write(before: os.stat_result, after: os.stat_result, opened_at: int) -> bool:
    """A writer can set the mtime back, as `cp -p` does, but not the ctime. That also changes with a mere new link."""
    tick = _KERNEL_TICK_NS + (0 if before.st_ctime_ns % _SECOND_NS else _SECOND_NS)
    return after.st_ctime_ns != before.st_ctime_ns or abs(opened_at - before.st_ctime_ns) < tick


def receive(stream: BinaryIO, file: BinaryIO, name: str, size: int) -> int:
    """Write what `send` sent to `file`, and return its checksum. After an error, `file` must be thrown away."""
    checksum = 0
    for left in range(size, 0, -_BLOCK_BYTES):
        if len(block := stream.read(min(left, _BLOCK_BYTES))) < min(left, _BLOCK_BYTES):
            raise ConnectionError("the connection was closed")
        checksum = zlib.crc32(block, checksum)
        file.write(block)
    if messages.receive(stream) != {"checksum": checksum}:
        raise Refusal(f"{name} was damaged on its way")
    return checksum
