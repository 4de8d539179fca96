"""Continuing a run that has ended: the same id, working directories and logs, under a new coordinator."""

from collections.abc import Collection
from dataclasses import replace

from clusterctl import nodeset
from clusterctl.errors import ClusterctlError
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.run.control import installation
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.planning.worker_selection import next_workers
from clusterctl.node.run.slots import leases, queue_order
from clusterctl.runs.job.model import Job
from clusterctl.runs.launch.continuation import job_and_code, read_past, refuse_unless_ended
from clusterctl.runs.launch.options import RestartOptions, Say
from clusterctl.runs.planning.allocation import Allocation, allocation_of, eligible_nodes
from clusterctl.runs.planning.plan import Plan, make_plan
from clusterctl.runs.ssh import survey
from clusterctl.runs.ssh.drain import read_notes, set_reason
from clusterctl.runs.status.view import RunStatus
from clusterctl.transfer.snapshot import Snapshot
from clusterctl.units import counted


async def plan_restart(fleet: Fleet, run: RunStatus, options: RestartOptions, say: Say) -> tuple[Plan, Snapshot]:
    """Changes nothing."""
    refuse_unless_ended(run, options)
    origin, spec = await _read_origin(fleet, run)
    job, code = await job_and_code(fleet, run, origin, spec, options)
    past = read_past(fleet, run, origin, spec, job, code, options, say)
    notes, silent = await read_notes(fleet, run.unreachable)
    unfit = {*silent, *(name for name, note in notes.items() if note["reason"])}
    able = {node.name for node in eligible_nodes(job, fleet.inventory, origin["limit"])}
    busy = await _busy(fleet, run, silent) - {*run.workers}
    candidates = able if code.sources or not job.sync else set()
    if past.after_done is None:
        allocation = _reallocate(fleet, run, job, unfit, set(silent), busy, candidates, options)
    else:
        allocation = _same_workers(fleet, run, unfit)
    allocation = replace(allocation, limit=origin["limit"])
    if (now := [node.name for node in allocation.workers]) != run.workers:
        without = f" without {nodeset.fold(gone)}," if (gone := [n for n in run.workers if n not in now]) else ""
        say(f"Going on{without} on {counted(len(now), 'node')}: {nodeset.fold(now)}.")
    left_out = (set(run.spec["former_members"]) & able) - unfit - {node.name for node in allocation.members}
    if left_out and not candidates and past.after_done is None:
        say(f"To take {nodeset.fold(left_out)} back, add --sync: the code here is no longer the run's.")
    surveys = (await survey.survey(fleet, job, allocation.members, allocation)).require_all()
    for name, workdir in run.workdirs_by_host().items():
        if name in surveys and not job.workdir:
            surveys[name]["workdir"] = workdir  # The inventory's work_root may have changed.
    facts = await survey.collect_node_facts(fleet, job, allocation, surveys)
    return make_plan(run.id, job, allocation, facts, past), code


def _same_workers(fleet: Fleet, run: RunStatus, unfit: set[str]) -> Allocation:
    if out := [name for name in run.workers if name in unfit or name not in run.node_views]:
        problem = f"the steps that are left of {run.id} need what it trained on {nodeset.fold(out)}"
        fix = "Bring back or undrain that node. To train again without it, add --retrain."
        raise ClusterctlError(problem, fix)
    return allocation_of(fleet.inventory, [run.hosts[name] for name in run.workers], [], unfit)


async def _busy(fleet: Fleet, run: RunStatus, silent: Collection[str]) -> set[str]:
    """The nodes that another run is using or waiting for."""
    asked = await fleet.call(fleet.nodes_except(silent), leases.entries)
    rivals = {name: queue_order.rivals_of(run.id, entries) for name, entries in asked.values.items()}
    return {name for name, entries in rivals.items() if any(each["slots"] or each["ticket"] for each in entries)}


async def _read_origin(fleet: Fleet, run: RunStatus) -> tuple[installation.Origin, Spec]:
    for name in run.spec["compute_nodes"]:
        if name in run.node_views and run.node_views[name]["first_attempt"] == run.spec["first_attempt"]:
            origin, spec = await (await fleet.session(run.hosts[name])).call(installation.read_origin, run.id)
            if origin and spec["node_template"]:
                return origin, spec
    raise ClusterctlError(f"no node that answers has the job of {run.id}", "Use 'launch --resume-from'.")


def _reallocate(
    fleet: Fleet,
    run: RunStatus,
    job: Job,
    unfit: set[str],
    silent: set[str],
    busy: set[str],
    candidates: set[str],
    options: RestartOptions,
) -> Allocation:
    """`candidates` are the nodes that could be given the run's code."""
    inventory = fleet.inventory
    nodes: dict[str, Node] = {node.name: node for node in inventory.nodes}
    # A node without the run's record has lost its disk.
    standby = [name for name in run.spec["compute_nodes"] if name in run.node_views or name in candidates]
    # An earlier restart may have gone on smaller. Those that it left out get their places back.
    earlier_workers = [run.spec["workers"], *(past["workers"] or () for past in run.history)]
    if not options.is_unattended:
        allowed = set(nodes) if isinstance(job.nodes, int) else {name for each in earlier_workers for name in each}
        standby += [name for name in nodes if name in allowed & candidates and name not in standby]
    fit = [name for name in standby if name not in unfit | busy and nodes[name].slots != 0]
    wanted = job.nodes if isinstance(job.nodes, int) else max(map(len, earlier_workers))
    full = len(run.spec["workers"]) if options.is_unattended else wanted
    # Another size changes the global batch, so the user has to allow it. They have allowed the present size.
    sizes = {*range(min(options.min_nodes or job.recovery.min_nodes or full, full), full + 1)}
    if not (options.sync and isinstance(job.nodes, int)):
        sizes.add(min(len(run.workers), full))
    positions = [*run.workers, *[""] * (full - len(run.workers))]
    if not (workers := next_workers(positions, standby, fit, sizes)):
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


async def drain_lost_workers(fleet: Fleet, run: RunStatus, plan: Plan) -> None:
    if dead := [name for name in run.workers if name in run.unreachable and name not in plan.nodes]:
        await set_reason(
            fleet, dead, f"{run.id}: it stopped answering, and the run went on without it", run.unreachable
        )
