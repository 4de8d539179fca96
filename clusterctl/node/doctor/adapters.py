"""The node's network adapters, and what its name resolves to."""

from __future__ import annotations

import socket
from typing import TypedDict

from clusterctl.node.facts import interfaces as kernel
from clusterctl.node.system_files import names_in, read

_INFINIBAND = "/sys/class/infiniband"


class Interface(TypedDict):
    mtu: int
    subnets: list[str]


class Hostname(TypedDict):
    addresses: list[str]


class Port(TypedDict):
    device: str
    number: str
    state: str  # ACTIVE, INIT, ARMED or DOWN
    rate: float  # In Gbit/s.


def interfaces() -> dict[str, Interface]:
    """Those that are up."""
    found: dict[str, Interface] = {}
    for about in kernel.network().values():
        if isinstance(about, dict) and about.get("active"):
            addresses = filter(None, [about.get("ipv4"), *about.get("ipv4_secondaries", ())])
            found[about["device"]] = {
                "mtu": about["mtu"],
                "subnets": sorted({f"{each['network']}/{each['prefix']}" for each in addresses}),
            }
    return found


def hostname() -> Hostname:
    try:
        # As bytes, it is spared the IDNA codec, which takes longer to import than all other probes take to run.
        found = socket.getaddrinfo(socket.gethostname().encode(), None, type=socket.SOCK_STREAM)
    except socket.gaierror:
        return {"addresses": []}
    return {"addresses": [str(each[4][0]) for each in found]}


def infiniband() -> list[Port]:
    """RoCE and EFA adapters are listed there too. The files read like `4: ACTIVE` and `400 Gb/sec (4X NDR)`."""
    return [
        {
            "device": device,
            "number": number,
            "state": read(f"{_INFINIBAND}/{device}/ports/{number}/state").rpartition(" ")[2],
            "rate": float(read(f"{_INFINIBAND}/{device}/ports/{number}/rate").partition(" ")[0] or 0),
        }
        for device in names_in(_INFINIBAND)
        for number in names_in(f"{_INFINIBAND}/{device}/ports")
    ]
