"""Making sure that nothing of a run is alive, or can come alive, before its work is taken up again."""

import asyncio
import math
import secrets
from collections.abc import Mapping

from clusterctl import nodeset
from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.run.checkpoints import probe
from clusterctl.node.run.record import succession
from clusterctl.runs.launch.continuation import require_proof
from clusterctl.runs.launch.options import Say
from clusterctl.runs.planning.plan import Plan
from clusterctl.runs.ssh.stop import stop_run
from clusterctl.runs.ssh.watch import list_runs, refresh
from clusterctl.runs.status.fencing import launch_of
from clusterctl.runs.status.view import RunStatus
from clusterctl.session.remote import Session
from clusterctl.units import format_duration


def expected_launches(run: RunStatus, name: str) -> list[list[int]]:
    """As we saw them on that node, or as they are if some command has brought it up to date since."""
    installed, latest = run.node_views[name]["first_attempt"], launch_of(run.node_views[name])
    return [[installed, latest], [installed, max(latest, run.spec["first_attempt"])]]


def is_overtaken(seen: RunStatus, now: RunStatus) -> bool:
    return any(
        name not in seen.node_views or [each["first_attempt"], launch_of(each)] not in expected_launches(seen, name)
        for name, each in now.node_views.items()
    )


async def take_over(fleet: Fleet, run: RunStatus, plan: Plan, force: bool, say: Say) -> None:
    """Returns when no rank of the run can be alive anywhere, and no other restart can start one."""
    assert plan.past
    errors = await stop_run(fleet, run, grace=0, force=force, is_restart=not run.is_over)
    stopped = await refresh(fleet, run)
    if is_overtaken(run, stopped):
        raise _overtaken(run)
    if not force:
        if stuck := [name for name in errors if name in stopped.node_views]:
            raise ClusterctlError(f"{nodeset.fold(stuck)}: {errors[stuck[0]].problem}", "Reboot, or add --force.")
        require_proof(stopped)
        await _wait_out(stopped, "--force", say)
    successor: succession.Successor = {"first_attempt": plan.past.next_attempt, "members": list(plan.nodes)}

    async def claim(session: Session) -> bool:
        return await session.call(succession.claim, run.id, expected_launches(run, session.node.name), successor)

    claims = await fleet.each((run.hosts[name] for name in stopped.node_views), claim)
    if not all(claims.values.values()):
        raise _overtaken(run)
    if claims.errors and not force:
        claims.require_all()


async def await_fence(fleet: Fleet, run: RunStatus, say: Say) -> None:
    """For a new run that takes up this one's checkpoints."""
    if not run.may_be_alive:
        if run.spec["has_failover"] and not run.has_verdict:
            await stop_run(fleet, run, grace=0)  # Or else it would go on when its nodes next boot.
        return
    settling = f"clusterctl stop {run.id} --force"
    if run.fence.seconds_left < math.inf and not run.fence.may_be_superseded:
        await stop_run(fleet, run, grace=0)
        run = await refresh(fleet, run)
    if run.fence.seconds_left == math.inf or run.fence.may_be_superseded:
        problem = f"{run.id} may still be running on {nodeset.fold(run.fence.silent)}, which cannot be reached"
        raise ClusterctlError(problem, f"Try again when it answers. If you know that it is off: {settling}")
    await _wait_out(run, f"'{settling}'", say)


async def require_own_checkpoint_folder(fleet: Fleet, plan: Plan, silent: Mapping[str, NodeError]) -> None:
    """Two runs that save in one folder would overwrite, rotate away and resume from each other's files."""
    if not (checkpoints := plan.job.checkpoints):
        return
    folders = {
        name: checkpoints.folder(plan.node_facts[name].workdir_of(plan.id), plan.node_facts[name].survey["home"])
        for name in plan.compute_nodes
    }
    if all(plan.id in folder for folder in folders.values()) and not plan.past:
        return
    runs, _ = await list_runs(fleet, silent)
    for run in runs:
        folder = settings["folder"] if (settings := run.spec["checkpoints"]) else ""
        is_live = not run.is_over or run.may_revive or run.fence.seconds_left
        waits_for_it = plan.is_queued and len(plan.compute_nodes.keys() - {*run.workers}) < len(plan.workers)
        ours = [node for node in plan.allocation.compute_nodes if folders[node.name] == folder]
        if (
            ours
            and is_live
            and run.id != plan.id
            and not waits_for_it
            and await _share_a_folder(fleet, plan, ours, run, folder)
        ):
            fix = f"Stop it, with 'clusterctl stop {run.id}', or give this run another folder for its checkpoints."
            raise ClusterctlError(f"{run.id} has not ended, and saves in {folder} too", fix)


async def _share_a_folder(fleet: Fleet, plan: Plan, ours: list[Node], run: RunStatus, folder: str) -> bool:
    if (run.spec["checkpoints"] and run.spec["checkpoints"]["is_shared"]) or any(
        node.name in run.spec["compute_nodes"] for node in ours
    ):
        return True
    theirs = [node for name, node in run.reachable.items() if name in run.workers][:1]
    mark, session = secrets.token_hex(4), await fleet.session(ours[0])
    real = await session.call(probe.leave_mark, folder, plan.id, mark, True)
    seen = await fleet.call(theirs, probe.count_marks, real, plan.id, mark)
    await session.call(probe.remove_mark, real, plan.id, mark)
    return any(seen.values.values())


async def _wait_out(run: RunStatus, shortcut: str, say: Say) -> None:
    if seconds := run.fence.seconds_left:
        say(
            f"Waiting {format_duration(seconds)}, until {nodeset.fold(run.fence.silent)} must have ended any ranks of "
            f"its own. If you know that it is off, {shortcut} skips this."
        )
        await asyncio.sleep(seconds)


def _overtaken(run: RunStatus) -> ClusterctlError:
    return ClusterctlError(f"someone else has restarted {run.id}", "See how that goes with 'clusterctl status'.")
