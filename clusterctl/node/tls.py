"""Mutual TLS between the nodes of a run or a push. They share one certificate, and trust nothing else."""

from __future__ import annotations

import contextlib
import os
import socket
import ssl
import threading
import time
from pathlib import Path
from typing import BinaryIO, Callable, TypedDict, cast

from clusterctl.node.files import temporary_beside

# Long, since a busy coordinator would never catch up with handshakes that keep beginning anew.
HANDSHAKE_SECONDS = 20.0
# Strangers who connect and say nothing can use up only so many threads and descriptors.
_MAX_HANDSHAKES = 128
_BUFFER_BYTES = 64 * 1024


class Credentials(TypedDict):
    """`key` is encrypted with `password`, because ssl can load a key only from a file."""

    certificate: str
    key: str
    password: str


def context_for(credentials: Credentials, folder: Path, server: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    # Holding the run's key is the identity. Addresses differ behind NAT, so the certificate names none.
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=credentials["certificate"])
    path = temporary_beside(folder / "tls")
    try:
        path.write_text(credentials["certificate"] + credentials["key"])
        context.load_cert_chain(path, password=credentials["password"])
    finally:
        os.unlink(path)
    return context


def connect(
    address: tuple[str, int], context: ssl.SSLContext, dial_seconds: float, handshake_seconds: float = HANDSHAKE_SECONDS
) -> ssl.SSLSocket:
    return _handshake(socket.create_connection(address, dial_seconds), context, handshake_seconds, server=False)


def _handshake(plain: socket.socket, context: ssl.SSLContext, seconds: float, server: bool) -> ssl.SSLSocket:
    with plain:
        plain.settimeout(seconds)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return context.wrap_socket(plain, server_side=server)


def stream_of(connection: ssl.SSLSocket, silence_seconds: float | None) -> BinaryIO:
    """The stream takes the connection over, and closes it."""
    with connection:
        connection.settimeout(silence_seconds)
        return cast(BinaryIO, connection.makefile("rwb", _BUFFER_BYTES))


class Server:
    """Calls `handle`, in a thread, with the stream of each caller that holds the certificate's key."""

    def __init__(
        self,
        listener: socket.socket,
        context: ssl.SSLContext,
        handle: Callable[[BinaryIO], None],
        silence_seconds: float | None = None,
    ) -> None:
        self._listener, self._context, self._handle, self._silence_seconds = listener, context, handle, silence_seconds
        self._handshakes = threading.Semaphore(_MAX_HANDSHAKES)
        self._is_closed = False
        self.port: int = listener.getsockname()[1]
        listener.listen(1024)
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # Closing alone does not end an accept().
        self._listener.close()

    def _accept(self) -> None:
        while not self._is_closed:
            self._handshakes.acquire()
            try:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()
            except (OSError, RuntimeError):  # Out of descriptors or threads, for now.
                self._handshakes.release()
                time.sleep(0.1)

    def _serve(self, plain: socket.socket) -> None:
        with contextlib.suppress(OSError):  # A stranger, or a caller that has gone.
            try:
                connection = _handshake(plain, self._context, HANDSHAKE_SECONDS, server=True)
            finally:
                self._handshakes.release()
            with stream_of(connection, self._silence_seconds) as stream:
                self._handle(stream)
