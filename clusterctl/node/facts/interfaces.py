"""Network interfaces, their addresses and the default routes, from the kernel's routing socket."""

from __future__ import annotations

import _socket as socket  # `socket` takes longer to import than all of this takes to run.
import contextlib
import os
import struct
import sys

from clusterctl.node.provider import provided_address
from clusterctl.node.system_files import Facts, link_name, names_in, read

# From linux/netlink.h, rtnetlink.h, if_addr.h and if_arp.h.
_ERROR, _DONE, _GET_ADDRESS, _GET_ROUTE = 2, 3, 22, 26
_REQUEST, _DUMP = 0x1, 0x300
_ADDRESS, _LOCAL, _LABEL, _BROADCAST = 1, 2, 3, 4
_DESTINATION, _OUT_INTERFACE, _GATEWAY, _SOURCE = 1, 4, 5, 7
_SECONDARY, _PROMISCUOUS = 0x1, 0x100
_SCOPES = {0: "global", 200: "site", 253: "link", 254: "host"}
_TYPES = {"1": "ether", "32": "infiniband", "512": "ppp", "772": "loopback", "65534": "tunnel"}

# Documentation addresses stand for "anywhere". They are only looked up in the routing table.
_ANYWHERE = {"ipv4": (socket.AF_INET, "203.0.113.1"), "ipv6": (socket.AF_INET6, "2001:db8:ffff::1")}


def network() -> Facts:
    if sys.platform != "linux":
        return {}
    names = dict(socket.if_nameindex())
    interfaces = {name: _interface(name) for name in names.values()}
    facts: Facts = {"all_ipv4_addresses": [], "all_ipv6_addresses": []}
    defaults = {version: _default_route(family, peer, names) for version, (family, peer) in _ANYWHERE.items()}
    for head, values in _ask_kernel(_GET_ADDRESS, _DUMP, bytes(8), 8):
        family, prefix, flags, scope, index = struct.unpack("BBBBI", head)
        if index not in names or family not in (socket.AF_INET, socket.AF_INET6):
            continue
        device = label = names[index]
        if family == socket.AF_INET:
            version, address = "ipv4", _ipv4(values, prefix)
            label = os.fsdecode(values.get(_LABEL, b"").rstrip(b"\0")) or device
            holder = interfaces.setdefault(label, {})
            if flags & _SECONDARY or holder.setdefault("ipv4", address) is not address:
                interfaces[device].setdefault("ipv4_secondaries", []).append(address)
        else:
            text = socket.inet_ntop(family, values.get(_LOCAL) or values[_ADDRESS])
            version, address = "ipv6", {"address": text, "prefix": str(prefix), "scope": _SCOPES.get(scope, str(scope))}
            interfaces[device].setdefault("ipv6", []).append(address)
        if not address["address"].startswith("127.") and address["address"] != "::1":
            facts[f"all_{version}_addresses"].append(address["address"])
        if defaults[version].get("address") == address["address"]:
            defaults[version].update(address, **({"alias": label} if version == "ipv4" else {}))
            defaults[version].update({key: interfaces[device].get(key, "") for key in ("macaddress", "mtu", "type")})
    facts.update({name.replace("-", "_").replace(":", "_"): about for name, about in interfaces.items()})
    listed = [name.replace(":", "_") for name in interfaces]
    return {**facts, "interfaces": listed, "default_ipv4": defaults["ipv4"], "default_ipv6": defaults["ipv6"]}


def whereabouts() -> Facts:
    """What `clusterctl.node.network.whereabouts` gives, without the imports that make that a third of a gathering."""
    found: Facts = {"arrival": None, "port": None, "outward": None, "provided": provided_address()}
    if len(connection := os.environ.get("SSH_CONNECTION", "").split()) == 4:
        found.update(arrival=connection[2], port=int(connection[3]))
    family, peer = _ANYWHERE["ipv4"]
    with contextlib.suppress(OSError), contextlib.closing(socket.socket(family, socket.SOCK_DGRAM)) as unused:
        unused.connect((peer, 9))  # For a datagram socket, this only consults the routing table.
        found["outward"] = unused.getsockname()[0]
    return found


def _interface(name: str) -> Facts:
    folder = f"/sys/class/net/{name}"
    about: Facts = {
        "active": read(f"{folder}/operstate") != "down",
        "device": name,
        "mtu": int(read(f"{folder}/mtu") or 0),
        "promisc": bool(int(read(f"{folder}/flags") or "0", 16) & _PROMISCUOUS),
        "type": _TYPES.get(read(f"{folder}/type"), "unknown"),
    }
    if (address := read(f"{folder}/address")) not in ("", "00:00:00:00:00:00"):
        about["macaddress"] = address
    if speed := read(f"{folder}/speed"):
        about["speed"] = int(speed)
    links = {"module": "device/driver/module", "pciid": "device"}
    about.update({key: target for key, link in links.items() if (target := link_name(f"{folder}/{link}"))})
    if bridge := read(f"{folder}/bridge/bridge_id"):
        stp = read(f"{folder}/bridge/stp_state") == "1"
        about.update(type="bridge", id=bridge, interfaces=names_in(f"{folder}/brif"), stp=stp)
    if read(f"{folder}/bonding/mode"):
        about.update(type="bonding", slaves=read(f"{folder}/bonding/slaves").split())
        about.update(
            {key: read(f"{folder}/bonding/{key}").partition(" ")[0] for key in ("mode", "miimon", "lacp_rate")}
        )
    return about


def _ipv4(values: dict[int, bytes], prefix: int) -> dict[str, str]:
    address = values.get(_LOCAL) or values[_ADDRESS]
    mask = (0xFFFFFFFF << (32 - prefix) & 0xFFFFFFFF).to_bytes(4, "big")
    return {
        "address": socket.inet_ntoa(address),
        "broadcast": socket.inet_ntoa(values[_BROADCAST]) if _BROADCAST in values else "",
        "netmask": socket.inet_ntoa(mask),
        "network": socket.inet_ntoa(bytes(part & bits for part, bits in zip(address, mask))),
        "prefix": str(prefix),
    }


def _default_route(family: int, peer: str, names: dict[int, str]) -> Facts:
    packed = socket.inet_pton(family, peer)
    question = struct.pack("BB10xHH", family, len(packed) * 8, len(packed) + 4, _DESTINATION) + packed
    route: Facts = {}
    for _, values in _ask_kernel(_GET_ROUTE, 0, question, 12):
        addresses = {"address": _SOURCE, "gateway": _GATEWAY}
        route = {key: socket.inet_ntop(family, values[code]) for key, code in addresses.items() if code in values}
        route["interface"] = names.get(int.from_bytes(values.get(_OUT_INTERFACE, b""), sys.byteorder))
    return route


def _ask_kernel(kind: int, flags: int, question: bytes, head_size: int) -> list[tuple[bytes, dict[int, bytes]]]:
    """Each answer's fixed head, and its attributes. An error, such as that there is no route, gives none."""
    answers: list[tuple[bytes, dict[int, bytes]]] = []
    with contextlib.suppress(OSError), contextlib.closing(socket.socket(socket.AF_NETLINK, socket.SOCK_RAW)) as kernel:
        kernel.send(struct.pack("IHH8x", 16 + len(question), kind, _REQUEST | flags) + question)
        while True:
            for answer_kind, body in _split(kernel.recv(65536), "IH10x"):
                if answer_kind in (_ERROR, _DONE):
                    return answers
                answers.append((body[:head_size], dict(_split(body[head_size:], "HH"))))
            if not flags & _DUMP:
                break
    return answers


def _split(data: bytes, header: str) -> list[tuple[int, bytes]]:
    """Records whose header gives their length and kind, each padded to four bytes."""
    records, start, size = [], 0, struct.calcsize(header)
    while start + size <= len(data):
        length, kind = struct.unpack_from(header, data, start)
        records.append((kind, data[start + size : start + length]))
        start += max(size, (length + 3) & ~3)
    return records
