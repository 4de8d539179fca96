"""Frames between controller and agent: two lengths, a JSON message, and a tail that holds its bytes values."""

from __future__ import annotations

import json
import struct
from typing import Any

READY = b"R"
MAX_FRAME_BYTES = 256 * 1024 * 1024

_HEADER = struct.Struct("!II")
_IN_TAIL = "\0tail"


class BadFrame(Exception):
    pass


def encode(message: dict[str, Any]) -> bytes:
    tail = bytearray()

    def move_to_tail(value: object) -> object:
        if hasattr(value, "isoformat"):  # A date, as a template can give.
            return value.isoformat()
        if not isinstance(value, bytes):
            raise TypeError(f"a {type(value).__name__} cannot be sent")
        tail.extend(value)
        return {_IN_TAIL: [len(tail) - len(value), len(tail)]}

    text = json.dumps(message, default=move_to_tail, separators=(",", ":")).encode()
    if len(text) + len(tail) > MAX_FRAME_BYTES:
        raise BadFrame(f"the message is larger than the limit of {MAX_FRAME_BYTES >> 20} MiB")
    return _HEADER.pack(len(text), len(tail)) + text + tail


class Decoder:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> list[dict[str, Any]]:
        """The messages that are complete now."""
        self._buffer += data
        messages = []
        while len(self._buffer) >= _HEADER.size:
            text_size, tail_size = _HEADER.unpack_from(self._buffer)
            if text_size + tail_size > MAX_FRAME_BYTES:
                raise BadFrame("a frame is too large")
            tail_start = _HEADER.size + text_size
            end = tail_start + tail_size
            if len(self._buffer) < end:
                break
            messages.append(_decode(self._buffer[_HEADER.size : tail_start], bytes(self._buffer[tail_start:end])))
            del self._buffer[:end]
        return messages


def _decode(text: bytearray, tail: bytes) -> dict[str, Any]:
    def take_from_tail(value: dict[str, Any]) -> object:
        return tail[slice(*value[_IN_TAIL])] if _IN_TAIL in value else value

    try:
        message = json.loads(text, object_hook=take_from_tail)
    except (ValueError, TypeError, RecursionError) as error:
        raise BadFrame(str(error)) from None
    if not isinstance(message, dict):
        raise BadFrame("a frame is not an object")
    return message
