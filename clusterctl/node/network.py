"""Addresses, interfaces and ports of this machine. Nothing here sends a packet, apart from name look-ups."""

from __future__ import annotations

import contextlib
import ctypes
import ipaddress
import os
import random
import socket
import sys
from pathlib import Path
from typing import Iterator, TypedDict

from clusterctl.node.provider import provided_address
from clusterctl.node.refusal import Refusal

# Below the kernel's ephemeral range, so that no outgoing connection takes a port that we have chosen.
PORTS = range(29501, 30000)
_LASTING_PORTS = PORTS[-200:]
_MAX_SOCKET_PATH = 100


class _InterfaceAddress(ctypes.Structure):
    pass


_InterfaceAddress._fields_ = [
    ("next", ctypes.POINTER(_InterfaceAddress)),
    ("name", ctypes.c_char_p),
    ("flags", ctypes.c_uint),
    ("address", ctypes.c_void_p),
]


def interfaces_by_address() -> dict[str, str]:
    libc = ctypes.CDLL(None, use_errno=True)
    first = ctypes.POINTER(_InterfaceAddress)()
    if libc.getifaddrs(ctypes.byref(first)) != 0:
        raise OSError(ctypes.get_errno(), "cannot list the network interfaces")
    found = {}
    entry = first
    while entry:
        if address := _parse_sockaddr(entry.contents.address):
            found[address] = entry.contents.name.decode()
        entry = entry.contents.next
    libc.freeifaddrs(first)
    return found


def _parse_sockaddr(pointer: int | None) -> str | None:
    if not pointer:
        return None
    head = ctypes.string_at(pointer, 2)
    # On the BSDs the first byte is a length.
    family = int.from_bytes(head, sys.byteorder) if sys.platform == "linux" else head[1]
    if family == socket.AF_INET:
        return socket.inet_ntop(socket.AF_INET, ctypes.string_at(pointer + 4, 4))
    if family == socket.AF_INET6:
        return socket.inet_ntop(socket.AF_INET6, ctypes.string_at(pointer + 8, 16))
    return None


def is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"


def source_address_toward(peer: str) -> str | None:
    """Connecting a datagram socket only consults the routing table."""
    try:
        family, kind, _, _, destination = socket.getaddrinfo(peer, 9, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.connect(destination)
            return str(probe.getsockname()[0])
    except OSError:
        return None


class Whereabouts(TypedDict):
    """Where our SSH connection arrived, the address on the default route, and one that a provider has stated."""

    arrival: str | None
    port: int | None
    outward: str | None
    provided: str | None


def whereabouts() -> Whereabouts:
    connection = os.environ.get("SSH_CONNECTION", "").split()
    arrival, port = (connection[2], int(connection[3])) if len(connection) == 4 else (None, None)
    # A documentation address stands for "anywhere".
    return {
        "arrival": arrival,
        "port": port,
        "outward": source_address_toward("203.0.113.1"),
        "provided": provided_address(),
    }


class Machine(TypedDict):
    """`identity` is None where it cannot be known."""

    identity: str | None
    home: str


def machine() -> Machine:
    """Containers share a kernel's boot, and clones share a host key and /etc/machine-id. None share all of this."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        places = [os.stat(path) for path in ("/", "/proc/self/ns/net", "/proc/self/ns/pid")]
        identity = str([boot, [(each.st_dev, each.st_ino) for each in places], sorted(interfaces_by_address())])
    except OSError:
        identity = None
    return {"identity": identity, "home": str(Path.home())}


def interface_toward(own_address: str, peer: str | None) -> str:
    """The interface that holds the address which peers dial, else the one by which a peer is reached."""
    interfaces = interfaces_by_address()
    if own_address in interfaces:
        return interfaces[own_address]
    source = source_address_toward(peer or own_address)
    if source not in interfaces:
        raise Refusal(f"has no route to {peer or own_address}", "Check 'cluster_address' in the inventory.")
    return interfaces[source]


def claim_port(address: str, former: int | None = None, is_lasting: bool = False) -> socket.socket:
    """A socket bound to a free port, on `address` if that is one of this machine's and else on all.

    `former` is tried first, and is taken even if connections of its last listener are still closing. A lasting port
    will be wanted again after a reboot, so it comes from a part of the range that others take last.
    """
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    host = address if address in interfaces_by_address() else ""
    shuffled = sorted(random.sample(PORTS, len(PORTS)), key=lambda port: (port in _LASTING_PORTS) != is_lasting)
    for port in (*filter(None, [former]), *shuffled):
        claim = socket.socket(family)
        try:
            claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, port == former)
            claim.bind((host, port))
            # Linux lets `former` past those connections only if they had this option too.
            claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, is_lasting)
            return claim
        except OSError:
            claim.close()
    raise Refusal(f"no port from {PORTS[0]} to {PORTS[-1]} is free")


@contextlib.contextmanager
def short_socket_path(path: Path) -> Iterator[str]:
    """A spelling of the path that fits in a Unix socket's address."""
    if len(os.fsencode(path)) <= _MAX_SOCKET_PATH or sys.platform != "linux":
        yield str(path)
        return
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
