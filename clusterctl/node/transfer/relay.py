"""The blocks of a push, from node to node. A request lists pieces, and its answer is each block behind its length.

They need no checksum here, since the destination compares each block with the digest that the controller gave it.
"""

from __future__ import annotations

import contextlib
import struct
import tempfile
from pathlib import Path
from typing import BinaryIO, Callable

from clusterctl.node import messages, tls
from clusterctl.node.network import claim_port
from clusterctl.node.refusal import Refusal
from clusterctl.node.transfer.model import BLOCK_BYTES, Piece

_CONNECT_SECONDS = 4
_SILENCE_SECONDS = 20
_MAX_REQUEST_BYTES = 8 * 1024**2
_LENGTH = struct.Struct("!I")


class Relay:
    def __init__(self, credentials: tls.Credentials, address: str, read: Callable[[str, int, int], bytes]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            self._context, as_server = (tls.context_for(credentials, Path(folder), server) for server in (False, True))
        self._read = read
        self._idle: dict[tuple[str, int], list[BinaryIO]] = {}
        self._server = tls.Server(claim_port(address), as_server, self._serve)
        self.port = self._server.port

    def _serve(self, stream: BinaryIO) -> None:
        with contextlib.suppress(ValueError, TypeError, LookupError, Refusal):
            while True:
                for path, offset, length, _ in messages.receive(stream, _MAX_REQUEST_BYTES):
                    data = self._read(path, offset, min(length, BLOCK_BYTES))
                    stream.write(_LENGTH.pack(len(data)))
                    stream.write(data)
                stream.flush()

    def fetch(self, address: str, port: int, pieces: list[Piece]) -> list[bytes]:
        idle = self._idle.setdefault((address, port), [])
        try:
            stream = idle.pop()
        except IndexError:
            stream = tls.stream_of(tls.connect((address, port), self._context, _CONNECT_SECONDS), _SILENCE_SECONDS)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(stream.close)
            messages.send(stream, pieces)
            blocks = []
            for _, _, most, _ in pieces:
                header = stream.read(_LENGTH.size)
                if len(header) < _LENGTH.size or (length := _LENGTH.unpack(header)[0]) > most:
                    raise ConnectionError("the connection broke")
                blocks.append(stream.read(length))
            on_failure.pop_all()
        idle.append(stream)
        return blocks

    def close(self) -> None:
        self._server.close()
        for idle in list(self._idle.values()):
            for stream in idle:
                stream.close()
