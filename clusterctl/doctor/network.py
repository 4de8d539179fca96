"""Judging the nodes' adapters, and their connections to each other. Nothing here does I/O."""

import ipaddress
from collections.abc import Iterator, Mapping

from clusterctl import nodeset
from clusterctl.doctor.findings import CheckResult, Verdict, answers, fail, fail_if, judge_probe, ok, outliers, warn
from clusterctl.node.doctor.adapters import Hostname, Interface, Port
from clusterctl.node.doctor.peers import STALLED, Dialled
from clusterctl.node.doctor.probe_runner import Facts
from clusterctl.node.network import is_loopback

_OPEN_PORTS = (
    "Let the nodes reach each other on all TCP ports, since NCCL and Gloo choose any. "
    "If they should train on another network, set 'cluster_address'."
)
_MATCH_MTU = "Give the nodes, and the switches between them, one MTU: sudo ip link set INTERFACE mtu N"


def check(facts: Mapping[str, Facts], dialled: Mapping[str, Dialled]) -> Iterator[CheckResult]:
    yield from _pairs(dialled)
    yield from judge_probe("hostname", "hostname", facts, lambda _, found: [_hostname(found)])
    own = {node: known for node, known in facts.items() if node in dialled}
    yield from judge_probe("subnets", "interfaces", own, lambda node, found: _subnets(found, dialled[node]))
    yield from _mtus(answers("interfaces", own), dialled)
    yield from _infiniband(facts)


def has_rdma(known: Facts) -> bool:
    return any(port["state"] == "ACTIVE" for port in known["infiniband"]["value"] or ())


def _pairs(dialled: Mapping[str, Dialled]) -> Iterator[CheckResult]:
    """A node that none can reach is named once, and not by each of its peers."""
    if len(dialled) < 2:
        return
    failed = {node: {peer: why for peer, why in each["problems"].items() if why} for node, each in dialled.items()}
    closed = [
        node for node in dialled if len(dialled) > 2 and all(node in failed[peer] for peer in dialled if peer != node)
    ]
    for node in closed:
        why = next(each[node] for each in failed.values() if node in each)
        yield "pairs", node, _cannot_connect("no other node can connect to it", why)
    for node, problems in failed.items():
        problems = {peer: why for peer, why in problems.items() if peer not in closed}
        for why in dict.fromkeys(problems.values()):
            peers = nodeset.fold(peer for peer in problems if problems[peer] == why)
            yield "pairs", node, _cannot_connect(f"cannot connect to {peers}", why)
        yield "pairs", node, ok("connects to every other node" + (f" but {nodeset.fold(closed)}" if closed else ""))


def _cannot_connect(what: str, why: str) -> Verdict:
    return fail(f"{what}: {why}", _MATCH_MTU if why == STALLED else _OPEN_PORTS)


def _hostname(found: Hostname) -> Verdict:
    if found["addresses"] and not all(map(is_loopback, found["addresses"])):
        return ok("resolves to a real address")
    what = "resolves to loopback" if found["addresses"] else "does not resolve"
    fix = "Only for what you start by hand: set GLOO_SOCKET_IFNAME, or give the name its real address in /etc/hosts."
    return warn(f"its hostname {what}, which clusterctl's runs work around", fix)


def _subnets(interfaces: Mapping[str, Interface], dialled: Dialled) -> Iterator[Verdict]:
    training = dialled["interface"]
    own = [ipaddress.ip_network(each) for each in interfaces[training]["subnets"]] if training in interfaces else []
    fix = "Give each interface a subnet of its own. For docker0, that is 'bip' in /etc/docker/daemon.json."
    for name, other in interfaces.items():
        for subnet in other["subnets"] if name != training else ():
            if any(ipaddress.ip_network(subnet).overlaps(each) for each in own):
                yield warn(f"{name} has {subnet}, which overlaps the subnet of {training}", fix)
    for way in dict.fromkeys(dialled["detours"].values()):
        peers = nodeset.fold(peer for peer, each in dialled["detours"].items() if each == way)
        yield warn(f"its traffic to {peers} leaves by {way}, and not by {training}", "Check its routes: ip route")
    yield ok("no other interface overlaps the training one")


def _mtus(interfaces: Mapping[str, Mapping[str, Interface]], dialled: Mapping[str, Dialled]) -> Iterator[CheckResult]:
    training = {node: found.get(dialled[node]["interface"]) for node, found in interfaces.items()}
    mtus = {node: each["mtu"] for node, each in training.items() if each}
    odd = outliers(mtus)
    for node, mtu in mtus.items():
        message = f"{dialled[node]['interface']} has an MTU of {mtu}, against {odd.get(node)}"
        yield "mtu", node, warn(message, _MATCH_MTU) if node in odd else ok(f"is {mtu} on the training interface")


def _infiniband(facts: Mapping[str, Facts]) -> Iterator[CheckResult]:
    """Many machines have ports with no cable, so a node is judged beside the others."""
    ports: dict[str, list[Port]] = answers("infiniband", facts)
    active = {node: [port for port in each if port["state"] == "ACTIVE"] for node, each in ports.items()}
    most = max(map(len, active.values()), default=0)
    odd_rates = outliers({node: _rates(each) for node, each in active.items() if each and len(each) == most})

    def judge(node: str, own: list[Port]) -> Iterator[Verdict]:
        down = ", ".join(
            f"{each['device']}/{each['number']} is {each['state']}" for each in own if each not in active[node]
        )
        fix = "Check the cable and the switch with ibstat. A port that stays in INIT has no subnet manager."
        if own and not active[node]:
            yield fail_if(most, f"no port is active: {down}", fix)
        elif not own and most:
            yield warn(
                "has no adapter, and other nodes have", "Check its driver, or set 'network: ethernet' in the job."
            )
        elif len(active[node]) < most:
            yield warn(f"has {len(active[node])} active ports, and others have {most}. {down}".strip(), fix)
        elif node in odd_rates:
            message = f"its ports run at {_rates(active[node])}, against {odd_rates[node]}"
            yield warn(message, "Reseat or replace the cable, and check the switch's port.")
        elif own:
            yield ok(f"{len(active[node])} active at {_rates(active[node])}")

    return judge_probe("infiniband", "infiniband", facts, judge)


def _rates(ports: list[Port]) -> str:
    return " and ".join(f"{rate:g}" for rate in sorted({port["rate"] for port in ports})) + " Gbit/s"
