"""Reaching lab nodes. Their network has no route from the host, so the lab's keeper hands out sockets in it.

It follows that an inventory which outlives its lab cannot dial anything: there is nobody to get a socket from.
"""

import asyncio
import socket
from pathlib import Path

from clusterctl.errors import Gone, Unreachable
from clusterctl.inventory.login import Login
from clusterctl.node.network import short_socket_path

SOCKET_REQUEST = b'{"action": "socket"}\n'


def call_keeper(path: Path, timeout: float) -> socket.socket:
    keeper = socket.socket(socket.AF_UNIX)
    keeper.settimeout(timeout)
    try:
        with short_socket_path(path) as short_path:
            keeper.connect(short_path)
    except OSError as error:
        keeper.close()
        if isinstance(error, PermissionError):
            raise Unreachable("this lab belongs to another user", "Run as the user who started it.") from None
        fix = "Start a new one with 'clusterctl lab up', and use the inventory that it writes."
        raise Gone("the lab that this inventory was written for is not running", fix) from None
    return keeper


def socket_in_lab(path: Path) -> socket.socket:
    with call_keeper(path, timeout=30) as keeper:
        keeper.sendall(SOCKET_REQUEST)
        _, descriptors, _, _ = socket.recv_fds(keeper, 1, 1)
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
