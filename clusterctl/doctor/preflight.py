"""The checks that every launch makes."""

from collections.abc import Callable

from clusterctl import nodeset
from clusterctl.doctor import accelerators, hosts
from clusterctl.doctor.findings import CheckResult, fold
from clusterctl.doctor.firewalls import PortTest
from clusterctl.errors import ClusterctlError
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.doctor import preflight_probes
from clusterctl.node.doctor.probe_runner import Facts
from clusterctl.runs.planning.plan import Plan
from clusterctl.session.remote import Session

_SECONDS = 0.5
_DIAL_SECONDS = 4  # Time for a lost packet to be sent twice more. Only a closed port costs that long.
# A failure of any other check may not concern this job.
_DECISIVE = ("disk", "shm", "logind")


async def check_before_launch(fleet: Fleet, plan: Plan, warn: Callable[[str], None]) -> None:
    """Refuses a launch that would surely fail."""
    job, ports = plan.job, PortTest(_DIAL_SECONDS)
    peers = list(plan.compute_nodes) if len(plan.compute_nodes) > 1 else []

    async def probe(session: Session) -> Facts:
        name = session.node.name
        node_facts, node_template = plan.node_facts[name], plan.node_templates.get(name)
        folders = {"work_root": node_facts.survey["work_root"]} if node_template and not job.workdir else {}
        extensions = [node_template["programs"][0]["env"].get("TORCH_EXTENSIONS_DIR", "")] if node_template else []
        request: preflight_probes.Request = {"seconds": _SECONDS, "folders": folders, "extensions": extensions}
        if name in peers:
            await ports.listen(session, node_facts.address)
        return await session.call(preflight_probes.probe_for_launch, request, node_facts.accelerator == "nvidia")

    facts = (await fleet.each(plan.allocation.members, probe)).require_all()
    for name, known in facts.items():
        if job.container or name not in plan.compute_nodes or plan.node_facts[name].accelerator == "cpu":
            del known["shm"]
        # Slow is not broken, and half a second cannot tell them apart.
        disks = known["disks"]["value"] or {}
        known["disks"]["value"] = {role: disk for role, disk in disks.items() if not disk["space"]["problem"]}
    needs_shm = {name: member["procs"] > 1 for name, member in plan.compute_nodes.items()}
    results = [*hosts.quick_check(facts, needs_shm), *accelerators.foreign_processes(facts)]
    results += await _firewalls(fleet, [node for node in plan.allocation.members if node.name in peers], ports)
    # The ranks of the direct launcher may have no need of each other.
    decisive = _DECISIVE if job.launcher == "direct" else (*_DECISIVE, "firewall")
    refusals = []
    for finding in fold(results):
        text = f"{nodeset.fold(finding['nodes'])}: {finding['message']}\n  {finding['fix']}"
        if finding["level"] == "fail" and finding["check"] in decisive:
            refusals.append(text)
        elif finding["level"] != "ok" and finding["checked"]:
            warn(text)
    if refusals:
        raise ClusterctlError("\n".join(refusals).replace("\n  ", "\n"), "To launch all the same, add --skip-checks.")


async def _firewalls(fleet: Fleet, nodes: list[Node], ports: PortTest) -> list[CheckResult]:
    """Each node dials one other, so that all are tried in little time."""
    previous = {node.name: nodes[at - 1].name for at, node in enumerate(nodes)}
    await fleet.each(nodes, lambda session: ports.dial(session, [previous[session.node.name]]))
    return await ports.firewalls(fleet, nodes)
