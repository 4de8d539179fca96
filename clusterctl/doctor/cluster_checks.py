"""The checks that need no job."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from clusterctl.doctor import accelerators, findings, hosts, network
from clusterctl.doctor.findings import CheckResult, fail, ok
from clusterctl.doctor.firewalls import PortTest
from clusterctl.errors import NodeError
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.inventory.peers import peer_address, same_machines
from clusterctl.node.doctor import node_checks
from clusterctl.node.doctor.preflight_probes import Request
from clusterctl.node.doctor.probe_runner import Facts
from clusterctl.node.network import machine
from clusterctl.session.remote import Session


@dataclass
class ClusterChecks:
    nodes: list[Node] = field(default_factory=list)  # Those that answered.
    facts: dict[str, Facts] = field(default_factory=dict)
    addresses: dict[str, str] = field(default_factory=dict)
    results: list[CheckResult] = field(default_factory=list)

    def accelerator_of(self, node: str) -> str:
        listed = self.facts[node].get("accelerators")
        return listed["value"]["kind"] if listed and listed["value"] else "cpu"


def failures(check: str, errors: dict[str, NodeError]) -> Iterable[CheckResult]:
    return ((check, node, fail(error.problem, error.fix or "Check it there.")) for node, error in errors.items())


async def check_cluster(fleet: Fleet, nodes: Sequence[Node], seconds: float) -> ClusterChecks:
    request: Request = {"seconds": seconds, "folders": {"work_root": fleet.inventory.work_root}, "extensions": []}
    cluster, ports = ClusterChecks(), PortTest(seconds)
    offsets, machines = {}, {}

    async def probe(session: Session) -> None:
        node = session.node
        facts = await session.call(node_checks.probe_node, request, node.slots != 0)
        address = peer_address(node, facts["whereabouts"]["value"], fleet.inventory.nodes)
        machines[node.name] = await session.call(machine)
        asked = time.time()
        clock = await ports.listen(session, address)
        offsets[node.name] = clock - time.time(), clock - asked
        cluster.facts[node.name], cluster.addresses[node.name] = facts, address

    looked = await fleet.each(nodes, probe)
    cluster.nodes = [node for node in nodes if node.name in looked.values]
    cluster.facts = facts = {node.name: cluster.facts[node.name] for node in cluster.nodes}
    cluster.results += [*failures("ssh", looked.errors), *(("ssh", name, ok("answers")) for name in facts)]
    for names in same_machines(cluster.nodes, machines):
        verdict = fail("these nodes are one and the same machine", "Keep one of them in the inventory.")
        cluster.results += [("machines", name, verdict) for name in names]
    if not facts:
        return cluster
    dialled = await fleet.each(cluster.nodes, lambda session: ports.dial(session, facts))
    counts = {name: len(each["ids"]) for name, each in findings.answers("accelerators", facts).items()}
    cluster.results += [
        *hosts.clocks({name: offsets[name] for name in facts}),
        *hosts.quick_check(facts, {name: count > 1 for name, count in counts.items()}),
        *hosts.check(facts, {name: network.has_rdma(known) for name, known in facts.items()}),
        *failures("pairs", dialled.errors),
        *await ports.firewalls(fleet, cluster.nodes),
        *network.check(facts, ports.on_our_ports),
        *accelerators.check(facts, {node.name: node.slots for node in nodes}),
    ]
    return cluster
