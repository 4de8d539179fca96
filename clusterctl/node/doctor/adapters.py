"""The node's network adapters, and what its name resolves to."""

from __future__ import annotations

import socket
from typing import TypedDict

from clusterctl.node import rdma
from clusterctl.node.facts import interfaces as kernel
from clusterctl.node.system_files import link_name, names_in, read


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
    driver: str
    link_layer: str  # InfiniBand or Ethernet
    subnet: str  # Equal for the ports of one subnet, and empty if it is not known.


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
    """RoCE and EFA adapters are listed there too."""
    adapters = rdma.usable_adapters()
    subnets = {name: " ".join(each["subnets"]) for name, each in interfaces().items()} if adapters else {}
    return [
        _port(device, number, subnets) for device in adapters for number in names_in(f"{rdma.ADAPTERS}/{device}/ports")
    ]


def _port(device: str, number: str, subnets_by_interface: dict[str, str]) -> Port:
    """The files read like `4: ACTIVE` and `400 Gb/sec (4X NDR)`."""
    folder = f"{rdma.ADAPTERS}/{device}/ports/{number}"
    link_layer = read(f"{folder}/link_layer")
    if link_layer == "InfiniBand":
        # Few sites change the default prefix, so the subnet manager's address helps to tell fabrics apart.
        subnet = read(f"{folder}/gids/0")[:19] + " " + read(f"{folder}/sm_lid")
    else:
        subnet = subnets_by_interface.get(read(f"{folder}/gid_attrs/ndevs/0"), "")
    return {
        "device": device,
        "number": number,
        "state": read(f"{folder}/state").rpartition(" ")[2],
        "rate": float(read(f"{folder}/rate").partition(" ")[0] or 0),
        "driver": link_name(f"{rdma.ADAPTERS}/{device}/device/driver"),
        "link_layer": link_layer,
        "subnet": subnet,
    }
