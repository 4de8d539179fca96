"""Finding the nodes that turn their peers away. NCCL, Gloo and MPI listen on ports that the kernel chooses."""

import asyncio
import secrets
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from clusterctl import nodeset
from clusterctl.doctor.findings import CheckResult, Verdict, fail
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.doctor import firewall, peers
from clusterctl.node.network import PORTS
from clusterctl.session.remote import Session

_BOOTSTRAP = "clusterctl bootstrap -e clusterctl_open_firewall=true"
_WHY = "NCCL, Gloo and MPI choose any port, so admit all TCP from the other nodes"


class TurnedAway(NamedTuple):
    callers: list[str]
    admits_our_ports: bool


class PortTest:
    """Each node listens on one of clusterctl's own ports, and on one that the kernel chooses."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._token = seconds, secrets.token_hex(8)
        self._listening: dict[str, tuple[str, peers.Listening]] = {}
        self.on_our_ports: dict[str, peers.Dialled] = {}
        self._on_any_port: dict[str, peers.Dialled] = {}

    async def listen(self, session: Session, address: str) -> float:
        """Gives the node's time."""
        listening = await session.call(peers.serve_greeting, address, self._token, session.node.name)
        self._listening[session.node.name] = address, listening
        return listening["time"]

    async def dial(self, session: Session, names: Iterable[str]) -> None:
        name = session.node.name
        others = {peer: self._listening[peer] for peer in names if peer != name}
        ours = {peer: (address, each["port"]) for peer, (address, each) in others.items()}
        chosen = {peer: (address, each["any_port"]) for peer, (address, each) in others.items()}
        own = self._listening[name][0]
        self.on_our_ports[name], self._on_any_port[name] = await asyncio.gather(
            *(session.call(peers.dial, own, endpoints, self._token, self._seconds) for endpoints in (ours, chosen))
        )

    async def firewalls(self, fleet: Fleet, nodes: Sequence[Node]) -> list[CheckResult]:
        """Ends the test."""
        await fleet.call(nodes, peers.stop_greeting, self._token)
        closed = turned_away(self.on_our_ports, self._on_any_port)
        described = await fleet.call([node for node in nodes if node.name in closed], firewall.describe)
        verdicts = {name: judge(each, described.values.get(name)) for name, each in closed.items()}
        return [("firewall", name, verdict) for name, verdict in verdicts.items() if verdict]


def turned_away(ours: Mapping[str, peers.Dialled], chosen: Mapping[str, peers.Dialled]) -> dict[str, TurnedAway]:
    """By the node that was dialled."""
    callers: dict[str, list[str]] = {}
    for caller, dialled in chosen.items():
        for node, problem in dialled["problems"].items():
            if problem not in ("", peers.STALLED, peers.WRONG_PEER):
                callers.setdefault(node, []).append(caller)
    return {
        node: TurnedAway(names, any(not ours[name]["problems"][node] for name in names))
        for node, names in callers.items()
    }


def judge(closed: TurnedAway, found: firewall.Firewall | None) -> Verdict | None:
    """None where nothing points at a firewall, since a cable or a route would do the same."""
    if not (found or closed.admits_our_ports):
        return None
    callers = nodeset.fold(closed.callers)
    what = f"admits {callers} on no port that was tried"
    if closed.admits_our_ports:
        what = f"admits {callers} on TCP ports {PORTS[0]} to {PORTS[-1]} but not on others, so ranks would hang"
    if not found:
        return fail(what, f"{_WHY}, in the cloud's security group or the node's own firewall.")
    rule = f", with the rule: {found['rule']}" if found["rule"] else ""
    fix = {
        "nftables": "sudo nft insert rule CHAIN ip saddr PEER accept",
        "iptables": "sudo iptables -I INPUT -s PEER -j ACCEPT",
    }.get(found["name"], _BOOTSTRAP)
    return fail(f"{what}. It runs {found['name']}{rule}", f"{_WHY}: {fix}")
