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


async def glance_at(fleet: Fleet, plan: Plan, warn: Callable[[str], None]) -> None:
    """Refuses a launch that would surely fail."""
    job = plan.job

    async def look(session: Session) -> Facts:
        name = session.node.name
        situation, recipe = plan.situations[name], plan.recipes.get(name)
        folders = {"work_root": situation.survey["work_root"]} if recipe and not job.workdir else {}
        extensions = [recipe["programs"][0]["env"].get("TORCH_EXTENSIONS_DIR", "")] if recipe else []
        order: preflight_probes.Order = {"seconds": _SECONDS, "folders": folders, "extensions": extensions}
        return await session.call(preflight_probes.glance, order, situation.accelerator == "nvidia")

    facts = (await fleet.each(plan.cast.members, look)).require_all()
    for name, known in facts.items():
        if job.container or name not in plan.troupe or plan.situations[name].accelerator == "cpu":
            del known["shm"]
        # Slow is not broken, and half a second cannot tell them apart.
        disks = known["disks"]["value"] or {}
        known["disks"]["value"] = {role: disk for role, disk in disks.items() if not disk["space"]["problem"]}
    needs_shm = {name: member["procs"] > 1 for name, member in plan.troupe.items()}
    refusals = []
    for finding in fold([*hosts.quick_rulings(facts, needs_shm), *accelerators.foreign_processes(facts)]):
        text = f"{nodeset.fold(finding['nodes'])}: {finding['message']}\n  {finding['fix']}"
        if finding["level"] == "fail" and finding["check"] in _DECISIVE:
            refusals.append(text)
        elif finding["level"] != "ok" and finding["checked"]:
            warn(text)
    if refusals:
        raise ClusterctlError("\n".join(refusals).replace("\n  ", "\n"), "To launch all the same, add --skip-checks.")
