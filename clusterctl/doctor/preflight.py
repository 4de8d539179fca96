"""The checks that every launch makes."""

from collections.abc import Callable

from clusterctl import nodeset
from clusterctl.doctor import accelerators, hosts
from clusterctl.doctor.findings import fold
from clusterctl.errors import ClusterctlError
from clusterctl.fleet import Fleet
from clusterctl.node.doctor import preflight_probes
from clusterctl.node.doctor.probe_runner import Facts
from clusterctl.runs.planning.plan import Plan
from clusterctl.session.remote import Session

_SECONDS = 0.5
# A failure of any other check may not concern this job.
_DECISIVE = ("disk", "shm", "logind")


async def check_before_launch(fleet: Fleet, plan: Plan, warn: Callable[[str], None]) -> None:
    """Refuses a launch that would surely fail."""
    job = plan.job

    async def probe(session: Session) -> Facts:
        name = session.node.name
        node_facts, node_template = plan.node_facts[name], plan.node_templates.get(name)
        folders = {"work_root": node_facts.survey["work_root"]} if node_template and not job.workdir else {}
        extensions = [node_template["programs"][0]["env"].get("TORCH_EXTENSIONS_DIR", "")] if node_template else []
        request: preflight_probes.Request = {"seconds": _SECONDS, "folders": folders, "extensions": extensions}
        return await session.call(preflight_probes.probe_for_launch, request, node_facts.accelerator == "nvidia")

    facts = (await fleet.each(plan.allocation.members, probe)).require_all()
    for name, known in facts.items():
        if job.container or name not in plan.compute_nodes or plan.node_facts[name].accelerator == "cpu":
            del known["shm"]
        # Slow is not broken, and half a second cannot tell them apart.
        disks = known["disks"]["value"] or {}
        known["disks"]["value"] = {role: disk for role, disk in disks.items() if not disk["space"]["problem"]}
    needs_shm = {name: member["procs"] > 1 for name, member in plan.compute_nodes.items()}
    refusals = []
    for finding in fold([*hosts.quick_check(facts, needs_shm), *accelerators.foreign_processes(facts)]):
        text = f"{nodeset.fold(finding['nodes'])}: {finding['message']}\n  {finding['fix']}"
        if finding["level"] == "fail" and finding["check"] in _DECISIVE:
            refusals.append(text)
        elif finding["level"] != "ok" and finding["checked"]:
            warn(text)
    if refusals:
        raise ClusterctlError("\n".join(refusals).replace("\n  ", "\n"), "To launch all the same, add --skip-checks.")
