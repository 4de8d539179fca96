"""The Unix socket on which the programs of a run reach their supervisor. A message may carry a descriptor."""

from __future__ import annotations

import array
import contextlib
import selectors
import socket
from typing import Any, Callable

from clusterctl.node import messages
from clusterctl.node.network import short_socket_path
from clusterctl.node.run.record.folder import RunFolder


class LocalConnection:
    """Either end of one connection."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.descriptors: list[int] = []
        self.is_open = True
        self._decoder = messages.Decoder()

    @classmethod
    def to_supervisor(cls, folder: RunFolder) -> LocalConnection:
        connection = socket.socket(socket.AF_UNIX)
        with short_socket_path(folder.rank_socket) as address:
            connection.connect(address)
        return cls(connection)

    def send(self, message: dict[str, Any], descriptor: int | None = None) -> None:
        data = messages.encode(message)
        if descriptor is not None:
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [descriptor]))
            data = data[self.connection.sendmsg([data], [rights]) :]
        if data:
            self.connection.sendall(data)

    def receive(self) -> list[dict[str, Any]]:
        """Reads once, and gives the messages that this completes."""
        descriptors = array.array("i")
        data = b""
        with contextlib.suppress(ConnectionResetError):
            data, attached, _, _ = self.connection.recvmsg(65536, socket.CMSG_SPACE(descriptors.itemsize))
            for _, _, payload in attached:
                descriptors.frombytes(payload)
        self.descriptors += descriptors
        self.is_open = bool(data)
        return self._decoder.feed(data)


class LocalServer:
    """`on_message` returns whether to close the connection."""

    def __init__(
        self,
        folder: RunFolder,
        selector: selectors.BaseSelector,
        on_message: Callable[[LocalConnection, dict[str, Any]], bool],
    ) -> None:
        self._selector = selector
        self._on_message = on_message
        self._listener = socket.socket(socket.AF_UNIX)
        folder.rank_socket.unlink(missing_ok=True)
        with short_socket_path(folder.rank_socket) as address:
            self._listener.bind(address)
        self._listener.listen(socket.SOMAXCONN)
        selector.register(self._listener, selectors.EVENT_READ, self._accept)

    def _accept(self) -> None:
        line = LocalConnection(self._listener.accept()[0])
        self._selector.register(line.connection, selectors.EVENT_READ, lambda: self._read(line))

    def _read(self, line: LocalConnection) -> None:
        if any([self._on_message(line, message) for message in line.receive()]) or not line.is_open:  # noqa: C419
            self._selector.unregister(line.connection)
            line.connection.close()
            line.is_open = False

    def close(self) -> None:
        self._selector.unregister(self._listener)
        self._listener.close()
