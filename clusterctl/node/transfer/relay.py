"""Blocks from node to node, over mutual TLS. A request is one line of JSON, and its answer the blocks with lengths."""

from __future__ import annotations

import contextlib
import json
import socket
import ssl
import struct
import tempfile
import threading
from pathlib import Path
from typing import Callable

from clusterctl.node.network import claim_port
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.rpc.tls import Credentials, context_for
from clusterctl.node.transfer.model import BLOCK_BYTES, Piece

_CONNECT_SECONDS = 4
_SILENCE_SECONDS = 20
_MAX_REQUEST_BYTES = 8 * 1024 * 1024
_MAX_HANDSHAKES = 64
_LENGTH = struct.Struct("!I")


class Relay:
    def __init__(self, credentials: Credentials, address: str, read: Callable[[str, int, int], bytes]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            self._as_server = context_for(credentials, Path(folder), server=True)
            self._as_client = context_for(credentials, Path(folder), server=False)
        self._read = read
        self._idle: dict[tuple[str, int], list[ssl.SSLSocket]] = {}
        self._handshakes = threading.Semaphore(_MAX_HANDSHAKES)
        self._listener = claim_port(address)
        self._listener.listen(_MAX_HANDSHAKES)
        self.port: int = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while self._handshakes.acquire():
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, plain: socket.socket) -> None:
        with contextlib.suppress(OSError, ValueError, TypeError, LookupError, Refusal), plain:
            try:
                plain.settimeout(_SILENCE_SECONDS)
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection = self._as_server.wrap_socket(plain, server_side=True)
            finally:
                self._handshakes.release()
            connection.settimeout(None)
            with connection, connection.makefile("rwb") as stream:
                while request := stream.readline(_MAX_REQUEST_BYTES):
                    for path, offset, length, _ in json.loads(request):
                        data = self._read(path, offset, min(length, BLOCK_BYTES))
                        stream.write(_LENGTH.pack(len(data)))
                        stream.write(data)
                    stream.flush()

    def fetch(self, address: str, port: int, pieces: list[Piece]) -> list[bytes]:
        idle = self._idle.setdefault((address, port), [])
        try:
            connection = idle.pop()
        except IndexError:
            with socket.create_connection((address, port), _CONNECT_SECONDS) as plain:
                plain.settimeout(_SILENCE_SECONDS)
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection = self._as_client.wrap_socket(plain)
        try:
            connection.sendall(json.dumps(pieces).encode() + b"\n")
            contents = []
            with connection.makefile("rb") as stream:
                for _, _, most, _ in pieces:
                    header = stream.read(_LENGTH.size)
                    if len(header) < _LENGTH.size or (length := _LENGTH.unpack(header)[0]) > most:
                        raise ConnectionError("the connection broke")
                    contents.append(stream.read(length))
        except OSError:
            connection.close()
            raise
        idle.append(connection)
        return contents

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # Closing alone does not end an accept().
        self._listener.close()
        for idle in list(self._idle.values()):
            for connection in idle:
                connection.close()
