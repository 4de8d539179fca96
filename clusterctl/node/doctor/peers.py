"""Real connections between nodes, from and to the addresses and ports that a run would use."""

from __future__ import annotations

import contextlib
import errno
import os
import selectors
import socket
import threading
import time
from typing import Callable, Mapping, Tuple, TypedDict

from clusterctl.node import network
from clusterctl.node.host import raise_descriptor_limit
from clusterctl.node.refusal import Refusal, describe_os_error

SILENT, STALLED, WRONG_PEER = "no answer", "it connects, but large packets are lost", "something else answers there"
# More than a jumbo frame, so that a switch which drops full-sized packets shows.
_GREETING_BYTES = 10_000
_AT_ONCE = 500
_CHUNK_BYTES = 1024 * 1024
_WARM_UP_SECONDS = 0.1
_LONGEST_STREAM_SECONDS = 30

Endpoint = Tuple[str, int]

_greeters: dict[str, list[socket.socket]] = {}  # By token.


class Listening(TypedDict):
    port: int  # One of clusterctl's own.
    any_port: int  # One that the kernel chose, as it does for NCCL and Gloo.
    time: float  # The node's, since no other call answers as promptly.


class Dialled(TypedDict):
    interface: str  # The one that a run would train on.
    detours: dict[str, str]  # By peer: the interface that its traffic leaves by instead.
    problems: dict[str, str]  # By peer. Empty where all is well.


def _greeting(token: str, node: str) -> bytes:
    return f"{token} {node}\n".encode().ljust(_GREETING_BYTES)


def _listen(listener: socket.socket, serve: Callable[[socket.socket], None]) -> int:
    """It lasts until it is closed, or the agent ends."""
    listener.listen(socket.SOMAXCONN)

    def accept() -> None:
        while listener.fileno() >= 0:
            with contextlib.suppress(OSError), listener.accept()[0] as connection:
                connection.settimeout(_LONGEST_STREAM_SECONDS)
                serve(connection)

    threading.Thread(target=accept, daemon=True).start()
    return int(listener.getsockname()[1])


def serve_greeting(address: str, token: str, node: str) -> Listening:
    greeting = _greeting(token, node)

    def greet(connection: socket.socket) -> None:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * _GREETING_BYTES)  # So that no caller holds us.
        connection.sendall(greeting)

    ours = network.claim_port(address)
    chosen = socket.socket(ours.family)
    chosen.bind((ours.getsockname()[0], 0))
    _greeters[token] = [ours, chosen]
    return {"port": _listen(ours, greet), "any_port": _listen(chosen, greet), "time": time.time()}


def stop_greeting(token: str) -> None:
    for listener in _greeters.pop(token, ()):
        with contextlib.suppress(OSError), listener:
            listener.shutdown(socket.SHUT_RDWR)  # Closing alone would not wake the thread that accepts.


def dial(address: str, peers: Mapping[str, Endpoint], token: str, seconds: float) -> Dialled:
    raise_descriptor_limit()
    interface = network.interface_toward(address, next((host for host, _ in peers.values()), None))
    interfaces = network.interfaces_by_address()
    names, problems = list(peers), {}
    sources: dict[str, str] = {}
    for first in range(0, len(names), _AT_ONCE):
        batch = {name: peers[name] for name in names[first : first + _AT_ONCE]}
        problems.update(_dial_at_once(batch, token, seconds, sources))
    ways = {name: interfaces.get(source, interface) for name, source in sources.items()}
    detours = {name: way for name, way in ways.items() if way != interface and not network.is_loopback(sources[name])}
    return {"interface": interface, "detours": detours, "problems": problems}


def _begin(endpoint: Endpoint) -> socket.socket:
    family, kind, _, _, target = socket.getaddrinfo(endpoint[0].encode(), endpoint[1], type=socket.SOCK_STREAM)[0]
    connection = socket.socket(family, kind)
    connection.setblocking(False)
    if (code := connection.connect_ex(target)) not in (0, errno.EINPROGRESS):
        connection.close()
        raise OSError(code, os.strerror(code))
    return connection


def _dial_at_once(peers: Mapping[str, Endpoint], token: str, seconds: float, sources: dict[str, str]) -> dict[str, str]:
    problems, received = {}, dict.fromkeys(peers, b"")
    with selectors.DefaultSelector() as waiting:
        sockets = {}
        for name, endpoint in peers.items():
            try:
                sockets[name] = _begin(endpoint)
            except OSError as error:
                problems[name] = describe_os_error(error).lower()
            else:
                sources[name] = sockets[name].getsockname()[0]
                waiting.register(sockets[name], selectors.EVENT_READ, name)
        deadline = time.monotonic() + seconds
        while sockets and (ready := waiting.select(max(deadline - time.monotonic(), 0))):
            for name in (key.data for key, _ in ready):
                try:
                    data = sockets[name].recv(_GREETING_BYTES)
                    received[name] += data
                    if data and len(received[name]) < _GREETING_BYTES:
                        continue
                    problems[name] = "" if received[name] == _greeting(token, name) else WRONG_PEER
                except OSError as error:
                    problems[name] = describe_os_error(error).lower()
                waiting.unregister(sockets[name])
                sockets.pop(name).close()
    for name, connection in sockets.items():
        with connection:
            problems[name] = STALLED if _is_connected(connection) else SILENT
    return problems


def _is_connected(connection: socket.socket) -> bool:
    try:
        return bool(connection.getpeername())
    except OSError:
        return False


def serve_stream(address: str, token: str) -> int:
    """Gives a port that sends as fast as it can to whoever says the token, until they hang up."""
    chunk = bytes(_CHUNK_BYTES)

    def feed(connection: socket.socket) -> None:
        if connection.recv(len(token), socket.MSG_WAITALL) == token.encode():
            deadline = time.monotonic() + _LONGEST_STREAM_SECONDS
            while time.monotonic() < deadline:
                connection.sendall(chunk)

    return _listen(network.claim_port(address), lambda connection: _in_background(feed, connection.dup()))


def _in_background(serve: Callable[[socket.socket], None], connection: socket.socket) -> None:
    """A slow link may take long to deliver a hang-up, and the next caller must not wait for that."""

    def work() -> None:
        with contextlib.suppress(OSError), connection:
            serve(connection)

    threading.Thread(target=work, daemon=True).start()


def measure(peer: Endpoint, token: str, duration: float, seconds: float) -> float:
    """Bytes a second that arrive from the peer."""
    buffer = bytearray(_CHUNK_BYTES)
    try:
        with socket.create_connection((peer[0], peer[1]), seconds) as connection:
            connection.sendall(token.encode())
            if not connection.recv_into(buffer):
                raise Refusal("the connection was closed")
            _drain(connection, buffer, _WARM_UP_SECONDS)
            began = time.monotonic()
            return _drain(connection, buffer, duration) / (time.monotonic() - began)
    except socket.timeout:
        raise Refusal(SILENT) from None


def _drain(connection: socket.socket, buffer: bytearray, duration: float) -> int:
    count, deadline = 0, time.monotonic() + duration
    with contextlib.suppress(socket.timeout):
        while (left := deadline - time.monotonic()) > 0:
            connection.settimeout(left)
            if not (more := connection.recv_into(buffer)):
                raise Refusal("the connection was closed")
            count += more
    return count
