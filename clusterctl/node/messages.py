"""Messages between processes, on one node or on several: each is one line of JSON, of bounded length."""

from __future__ import annotations

import json
from typing import Any, BinaryIO

from clusterctl.node.refusal import Refusal

# The largest message is a checkpoint's list of files.
MAX_BYTES = 256 * 1024**2
MAX_HEARTBEAT_BYTES = 1024**2


def encode(message: object) -> bytes:
    return json.dumps(message).encode() + b"\n"


def decode(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        raise Refusal("a message was garbled") from None


class Decoder:
    """For a socket that is read whenever it is ready, and so may give any piece of a message."""

    def __init__(self, limit: int = MAX_BYTES) -> None:
        self._limit, self._rest = limit, b""

    def feed(self, data: bytes) -> list[Any]:
        """The messages that `data` completes."""
        lines = (self._rest + data).split(b"\n")
        if max(map(len, lines)) >= self._limit:
            raise Refusal("a message is too large")
        self._rest = lines.pop()
        return list(map(decode, lines))


def send(stream: BinaryIO, message: object) -> None:
    stream.write(encode(message))
    stream.flush()


def receive(stream: BinaryIO, limit: int = MAX_BYTES) -> Any:
    """The other end reports a failure as `{"refusal": why}`, which is raised here."""
    if not (line := stream.readline(limit)).endswith(b"\n"):
        raise Refusal("a message is too large") if len(line) == limit else ConnectionError("the connection was closed")
    if isinstance(message := decode(line), dict) and "refusal" in message:
        raise Refusal(str(message["refusal"]))
    return message
