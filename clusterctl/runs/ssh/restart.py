"""Continuing a run that has ended: the same id, working directories and logs, under a new coordinator."""

import contextlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from clusterctl import nodeset
from clusterctl.errors import BadInput, ClusterctlError
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.run.control import installation
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.planning.worker_selection import next_worker_set
from clusterctl.node.run.slots import leases, queue_order
from clusterctl.runs.job.model import Job, load_job
from clusterctl.runs.job.stored_job import from_stored
from clusterctl.runs.planning.allocation import Allocation, able_nodes, allocation_of
from clusterctl.runs.planning.plan import Past, Plan, make_plan
from clusterctl.runs.ssh import survey, takeover
from clusterctl.runs.ssh.drain import read_notes, set_reason
from clusterctl.runs.ssh.earlier_attempts import past_of
from clusterctl.runs.ssh.launch import Say, snapshot_of
from clusterctl.runs.status.view import Run
from clusterctl.transfer.snapshot import Snapshot
from clusterctl.units import counted


@dataclass(frozen=True)
class Wishes:
    sync: bool = False
    force: bool = False
    settings: Mapping[str, str] = field(default_factory=dict)
    min_nodes: int | None = None
    retrain: bool = False
    is_unattended: bool = False  # Then it takes only the run's own nodes, and no fewer than the job allows.


async def plan_restart(fleet: Fleet, run: Run, wishes: Wishes, say: Say) -> tuple[Plan, Snapshot]:
    """Changes nothing."""
    refuse_unless_ended(run, wishes)
    origin, spec = await _read_origin(fleet, run)
    job, code = await job_and_code(fleet, run, origin, spec, wishes)
    past = recall(fleet, run, origin, spec, job, code, wishes, say)
    notes, silent = await read_notes(fleet, run.unreachable)
    unfit = {*silent, *(name for name, note in notes.items() if note["reason"])}
    able = {node.name for node in able_nodes(job, fleet.inventory, origin["limit"])}
    busy = await _busy(fleet, run, silent) - {*run.workers}
    recruits = able if code.sources or not job.sync else set()
    if past.after_done is None:
        allocation = _recast(fleet, run, job, unfit, set(silent), busy, recruits, wishes)
    else:
        allocation = _same_workers(fleet, run, unfit)
    allocation = replace(allocation, limit=origin["limit"])
    if (now := [node.name for node in allocation.workers]) != run.workers:
        without = f" without {nodeset.fold(gone)}," if (gone := [n for n in run.workers if n not in now]) else ""
        say(f"Going on{without} on {counted(len(now), 'node')}: {nodeset.fold(now)}.")
    left_out = (set(run.spec.get("former_members", ())) & able) - unfit - {node.name for node in allocation.members}
    if left_out and not recruits and past.after_done is None:
        say(f"To take {nodeset.fold(left_out)} back, add --sync: the code here is no longer the run's.")
    surveys = (await survey.survey(fleet, job, allocation.members, allocation)).require_all()
    for name, workdir in run.workdirs_by_host().items():
        if name in surveys and not job.workdir:
            surveys[name]["workdir"] = workdir  # The inventory's work_root may have changed.
    node_facts_by_name = await survey.situate(fleet, job, allocation, surveys)
    return make_plan(run.id, job, allocation, node_facts_by_name, past), code


def recall(
    fleet: Fleet, run: Run, origin: installation.Origin, spec: Spec, job: Job, code: Snapshot, wishes: Wishes, say: Say
) -> Past:
    sent = {entry["path"]: entry for entry in origin["code"]}
    edited = {entry["path"] for entry in code.entries if sent.get(entry["path"]) != entry}
    try:
        past = past_of(run, spec, from_stored(origin["job"], spec, fleet.inventory, {}), job, edited, wishes.retrain)
    except BadInput:  # The earlier job may need a variable that the inventory no longer has.
        past = past_of(run, spec, replace(job, settings=origin["job"]["settings"]), job, edited, retrain=True)
    if past.after_done is not None:
        say("Its ranks have finished, so only the steps that are left will run. --retrain would run the ranks too.")
    return past


def _same_workers(fleet: Fleet, run: Run, unfit: set[str]) -> Allocation:
    if out := [name for name in run.workers if name in unfit or name not in run.node_views]:
        problem = f"the steps that are left of {run.id} need what it trained on {nodeset.fold(out)}"
        fix = "Bring back or undrain that node. To train again without it, add --retrain."
        raise ClusterctlError(problem, fix)
    return allocation_of(fleet.inventory, [run.hosts[name] for name in run.workers], [], unfit)


async def _busy(fleet: Fleet, run: Run, silent: Collection[str]) -> set[str]:
    """The nodes that another run is using or waiting for."""
    nodes = (node for node in fleet.inventory.nodes if node.name not in silent)
    asked = await fleet.each(nodes, lambda session: session.call(leases.entries))
    rivals = {name: queue_order.rivals_of(run.id, entries) for name, entries in asked.values.items()}
    return {name for name, entries in rivals.items() if any(each["slots"] or each["ticket"] for each in entries)}


def refuse_unless_ended(run: Run, wishes: Wishes) -> None:
    if run.state == "succeeded" and not (wishes.sync or wishes.settings or wishes.retrain):
        fix = (
            f"To train on, change a variable with -e, or start a new run: clusterctl launch JOB --resume-from {run.id}"
        )
        raise ClusterctlError(f"{run.id} has succeeded", fix)
    if run.state in ("running", "starting", "queued"):
        raise ClusterctlError(f"{run.id} is {run.state}", f"Stop it first: clusterctl stop {run.id}")
    if "compute_nodes" not in run.spec:
        fix = f"Start a new run from its files: clusterctl launch JOB --resume-from {run.id}"
        raise ClusterctlError(f"{run.id} was launched by a clusterctl that could not restart runs", fix)
    if renamed := [name for name, node in run.hosts.items() if node.name != name]:
        fix = "Give them their old names in the inventory, or use 'launch --resume-from'."
        raise ClusterctlError(f"{nodeset.fold(renamed)} had other names when {run.id} was launched", fix)
    if not wishes.force:
        takeover.require_proof(run)


async def _read_origin(fleet: Fleet, run: Run) -> tuple[installation.Origin, Spec]:
    for name in run.spec["compute_nodes"]:
        if name in run.node_views and run.node_views[name]["first_attempt"] == run.spec["first_attempt"]:
            origin, spec = await (await fleet.session(run.hosts[name])).call(installation.read_origin, run.id)
            if origin and spec["node_template"]:
                return origin, spec
    raise ClusterctlError(f"no node that answers has the job of {run.id}", "Use 'launch --resume-from'.")


async def job_and_code(
    fleet: Fleet, run: Run, origin: installation.Origin, spec: Spec, wishes: Wishes
) -> tuple[Job, Snapshot]:
    stored = origin["job"]
    if wishes.sync:
        if not (path := Path(stored["path"])).is_file():
            raise ClusterctlError(f"--sync reads the job again, and {path} is not on this machine", "Leave --sync out.")
        job = load_job(path, fleet.inventory, {**stored["settings"], **wishes.settings}, stored["arguments"])
        if (job.workdir is None) != spec["owns_workdir"]:
            raise ClusterctlError("the job has changed between 'sync' and 'workdir'", "Launch a new run.")
        return replace(job, name=spec["job"]), await snapshot_of(fleet, job)
    job = from_stored(stored, spec, fleet.inventory, wishes.settings)
    # A node that is new to the run can be given its code only if this machine has the very same.
    with contextlib.suppress(BadInput):  # What can no longer be synced is not the same.
        if job.sync and job.sync.is_dir() and (code := await snapshot_of(fleet, job)).entries == origin["code"]:
            return job, code
    return job, Snapshot(origin["code"], {})


def _recast(
    fleet: Fleet,
    run: Run,
    job: Job,
    unfit: set[str],
    silent: set[str],
    busy: set[str],
    recruits: set[str],
    wishes: Wishes,
) -> Allocation:
    """`recruits` are the nodes that could be given the run's code."""
    inventory = fleet.inventory
    nodes: dict[str, Node] = {node.name: node for node in inventory.nodes}
    # A node without the run's record has lost its disk.
    standby = [name for name in run.spec["compute_nodes"] if name in run.node_views or name in recruits]
    # An earlier restart may have gone on smaller. Those that it left out get their places back.
    worker_sets = [run.spec["workers"], *(past["workers"] or () for past in run.history)]
    if not wishes.is_unattended:
        welcome = (
            set(nodes) if isinstance(job.nodes, int) else {name for worker_set in worker_sets for name in worker_set}
        )
        standby += [name for name in nodes if name in welcome & recruits and name not in standby]
    fit = [name for name in standby if name not in unfit | busy and nodes[name].slots != 0]
    wanted = job.nodes if isinstance(job.nodes, int) else max(map(len, worker_sets))
    full = len(run.spec["workers"]) if wishes.is_unattended else wanted
    # Another size changes the global batch, so it takes the user's word. The present size has had that.
    sizes = {*range(min(wishes.min_nodes or job.recovery.min_nodes or full, full), full + 1)}
    if not (wishes.sync and isinstance(job.nodes, int)):
        sizes.add(min(len(run.workers), full))
    node_count = [*run.workers, *[""] * (full - len(run.workers))]
    if not (workers := next_worker_set(node_count, standby, fit, sizes)):
        out = nodeset.fold(name for name in run.spec["compute_nodes"] if name not in fit)
        problem = f"{run.id} needs {counted(min(sizes), 'node')}, and has {len(fit)}" + (
            f", as {out} cannot be used" if out else ""
        )
        smaller = f" To go on smaller, which changes the global batch, add --min-nodes {len(fit)}." if fit else ""
        raise ClusterctlError(problem, f"Bring nodes back, or add --sync so that other nodes can step in.{smaller}")
    spares = [nodes[name] for name in fit if name not in workers][: job.recovery.spares]
    allocation = allocation_of(inventory, [nodes[name] for name in workers], spares, unfit)
    holders = (nodes[name] for name in run.node_views if name not in silent and job.checkpoints)
    return replace(allocation, holders=tuple(node for node in holders if node not in allocation.members))


async def drain_the_dead(fleet: Fleet, run: Run, plan: Plan) -> None:
    if dead := [name for name in run.workers if name in run.unreachable and name not in plan.nodes]:
        await set_reason(
            fleet, dead, f"{run.id}: it stopped answering, and the run went on without it", run.unreachable
        )
