"""Starting a run. Everything that can be checked is checked on every node before any node starts anything."""

import asyncio
import os
import posixpath
import secrets
import time
from collections.abc import Callable
from contextlib import aclosing

from clusterctl import nodeset
from clusterctl.errors import BadInput, ClusterctlError, Place
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.inventory.peers import peer_address
from clusterctl.node import network
from clusterctl.node.run import control, preflight
from clusterctl.runs.job import Job, is_relative_file
from clusterctl.runs.plan import Plan, Situation, choose_cast, make_plan, needs_of
from clusterctl.runs.stop import stop_on
from clusterctl.runs.view import Run
from clusterctl.runs.watch import watch
from clusterctl.session.remote import Session
from clusterctl.transfer.certificate import new_credentials
from clusterctl.transfer.code_sync import sync_code
from clusterctl.transfer.snapshot import Snapshot, take_snapshot
from clusterctl.units import counted, format_size

_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"
# Neither a laptop that loses its network nor a node that dies may keep `launch` from returning for long.
_OUT_OF_TOUCH_SECONDS = 30


async def plan_launch(fleet: Fleet, job: Job, limit: str | None) -> Plan:
    """Only reads from the nodes."""
    inventory = fleet.inventory
    cast = choose_cast(job, inventory, limit)

    async def survey(session: Session) -> preflight.Survey:
        count_slots = session.node.slots is None and session.node in cast.workers
        return await session.call(preflight.survey, job.python, inventory.work_root, job.workdir, count_slots)

    surveys = (await fleet.each(cast.members, survey)).require_all()
    addresses = {node.name: peer_address(node, surveys[node.name]["whereabouts"]) for node in cast.members}

    async def situate(session: Session) -> Situation:
        name = session.node.name
        peer = next((addresses[worker.name] for worker in cast.workers if worker.name != name), None)
        interface = await session.call(network.interface_toward, addresses[name], peer)
        return Situation(surveys[name], addresses[name], interface)

    situations = (await fleet.each(cast.members, situate)).require_all()
    run_id = f"{job.name}-{''.join(secrets.choice(_ID_LETTERS) for _ in range(6))}"
    return make_plan(run_id, job, cast, situations)


def secrets_from_environment(job: Job) -> dict[str, str]:
    if missing := [name for name in job.secrets if name not in os.environ]:
        problem = f"the job needs {', '.join(missing)} from your environment"
        raise BadInput(problem, f"Set it first: export {missing[0]}=...", Place(str(job.path)))
    return {name: os.environ[name] for name in job.secrets}


async def launch(fleet: Fleet, plan: Plan, secret_values: dict[str, str], progress: Callable[[str], None]) -> Run:
    """Returns once every rank has started, or the run has ended without that."""
    job, cast = plan.job, plan.cast
    login_keys = {node.login.key.resolve() for node in fleet.inventory.nodes if node.login.key}
    snapshot = await asyncio.to_thread(take_snapshot, job.sync, login_keys) if job.sync else Snapshot([], {})
    _require_program_in(snapshot, plan)
    checks = await fleet.each(
        cast.workers, lambda session: session.call(preflight.check, needs_of(plan, session.node.name))
    )
    checks.require_all()
    if job.sync:
        sent = await sync_code(fleet, cast.workers, snapshot, progress)
        files = counted(sum("digest" in entry for entry in snapshot.entries), "file")
        progress(f"Synced {files} from {job.sync}; {format_size(sent)} had to travel.")
    created = time.time()
    credentials = new_credentials()
    may_have_run = False
    try:
        installs = await fleet.each(
            cast.members,
            lambda session: session.call(control.install, plan.spec_for(session.node.name, created), snapshot.entries),
        )
        installs.require_all()
        ports = await fleet.each(
            [cast.coordinator], lambda session: session.call(control.start_coordinator, plan.id, credentials)
        )
        port = ports.require_all()[cast.coordinator.name]
        may_have_run = True
        starts = await fleet.each(
            cast.members,
            lambda session: session.call(
                control.start_supervisor,
                plan.id,
                credentials,
                port,
                secret_values if session.node in cast.workers else {},
            ),
        )
        starts.require_all()
        progress(f"Starting {counted(plan.world_size, 'rank')} with {job.launcher} ...")
        return await _until_started(fleet, plan, created)
    except BaseException:
        # Nodes that we cannot reach give up by themselves, when the others fail to join.
        await stop_on(fleet, cast.members, plan.id, grace=0)
        if not may_have_run:
            await fleet.each(cast.members, lambda session: session.call(control.remove, plan.id))
        raise


def _require_program_in(snapshot: Snapshot, plan: Plan) -> None:
    job = plan.job
    program = job.command[0]
    if job.workdir or not is_relative_file(program):
        return
    path = posixpath.normpath(program)
    entries = {entry["path"]: entry for entry in snapshot.entries}
    links = [entry["link"] for name, entry in entries.items() if "link" in entry and f"{path}/".startswith(f"{name}/")]
    if any(map(posixpath.isabs, links)):
        return  # Only the nodes know what is there.
    if links and job.sync:
        path = os.path.relpath(os.path.realpath(job.sync / path), job.sync)
    if path in entries and (program.endswith(".py") or entries[path]["mode"] & 0o100):
        return
    problem = f"{program} would be missing from the working directory"
    if path in entries:
        problem, fix = f"{program} is not executable", f"Run: chmod +x {program}"
    elif job.sync is None:
        fix = "Check its name. To send your code, add 'sync: FOLDER' to the job."
    elif not path.startswith("../") and (job.sync / path).exists():
        fix = f"It is in {job.sync}, but ignored. Add '!{path}' to .clusterctlignore there."
    else:
        fix = f"It is not in the synced folder, {job.sync}. Check the job's 'command' and 'sync'."
    raise ClusterctlError(problem, fix, nodeset.fold(node.name for node in plan.cast.workers))


async def _until_started(fleet: Fleet, plan: Plan, created: float) -> Run:
    in_touch_at = time.monotonic()
    spec = plan.spec_for(plan.cast.coordinator.name, created)
    async with aclosing(watch(fleet, spec, {node.name: node for node in plan.cast.members})) as changes:
        async for run in changes:
            if run.started or run.is_over:
                return run
            if not run.unreachable:
                in_touch_at = time.monotonic()
            elif time.monotonic() - in_touch_at > _OUT_OF_TOUCH_SECONDS:
                raise NodesFailed(run.unreachable)
    raise AssertionError("a watch does not end by itself")
