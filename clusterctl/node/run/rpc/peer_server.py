"""The port on which a supervisor serves the other members of its run. A caller's first message says what it wants."""

from __future__ import annotations

import contextlib
import socket
import ssl
from typing import Any, BinaryIO, Callable, Mapping

from clusterctl.node import messages, tls
from clusterctl.node.refusal import Refusal

_SILENCE_SECONDS = 60.0

Handler = Callable[[Any, BinaryIO], None]


class PeerServer:
    def __init__(self, listener: socket.socket, context: ssl.SSLContext) -> None:
        self._handlers: dict[str, Handler] = {}
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # So that a successor can have the port at once.
        self._server = tls.Server(listener, context, self._serve, _SILENCE_SECONDS)
        self.port = self._server.port

    def handle(self, kind: str, handler: Handler) -> None:
        """`handler` runs in a thread, and is given the first message and the stream."""
        self._handlers[kind] = handler

    def close(self) -> None:
        self._server.close()

    def _serve(self, stream: BinaryIO) -> None:
        with contextlib.suppress(Refusal):
            message = messages.receive(stream, messages.MAX_HEARTBEAT_BYTES)
            if handler := self._handlers.get(message["kind"]):
                handler(message, stream)


def connect(address: tuple[str, int], context: ssl.SSLContext, message: Mapping[str, Any], seconds: float) -> BinaryIO:
    """Sends `message`, which has a `kind`. `seconds` is the longest silence, in dialling and later."""
    stream = tls.stream_of(tls.connect(address, context, seconds, seconds), seconds)
    try:
        messages.send(stream, message)
    except OSError:
        with contextlib.suppress(OSError):
            stream.close()
        raise
    return stream


def ask(address: tuple[str, int], context: ssl.SSLContext, message: Mapping[str, Any], seconds: float) -> Any:
    with connect(address, context, message, seconds) as stream:
        return messages.receive(stream, messages.MAX_HEARTBEAT_BYTES)
