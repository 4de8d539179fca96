"""Reaching lab nodes. Their network has no route from the host, so the lab daemon hands out sockets in it.

It follows that an inventory which outlives its lab cannot dial anything: there is nobody to get a socket from.
"""

import asyncio
import socket
from pathlib import Path

from clusterctl.errors import Gone, Unreachable
from clusterctl.inventory.login import Login
from clusterctl.node.network import short_socket_path

SOCKET_REQUEST = b'{"action": "socket"}\n'


def call_lab_daemon(path: Path, timeout: float) -> socket.socket:
    daemon = socket.socket(socket.AF_UNIX)
    daemon.settimeout(timeout)
    try:
        with short_socket_path(path) as short_path:
            daemon.connect(short_path)
    except OSError as error:
        daemon.close()
        if isinstance(error, PermissionError):
            raise Unreachable("this lab belongs to another user", "Run as the user who started it.") from None
        fix = "Start a new one with 'clusterctl lab up', and use the inventory that it writes."
        raise Gone("the lab that this inventory was written for is not running", fix) from None
    return daemon


def socket_in_lab(path: Path) -> socket.socket:
    with call_lab_daemon(path, timeout=30) as daemon:
        daemon.sendall(SOCKET_REQUEST)
        _, descriptors, _, _ = socket.recv_fds(daemon, 1, 1)
    if not descriptors:
        raise Unreachable("the lab is shutting down", "Start a new one with 'clusterctl lab up'.")
    return socket.socket(fileno=descriptors[0])


async def connect_in_lab(login: Login) -> socket.socket:
    assert login.lab_socket
    connection = await asyncio.to_thread(socket_in_lab, login.lab_socket)
    connection.setblocking(False)
    try:
        await asyncio.get_running_loop().sock_connect(connection, (login.address, login.port))
    except BaseException:
        connection.close()
        raise
    return connection
