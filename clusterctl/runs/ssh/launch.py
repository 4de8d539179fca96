"""Starting a run. Everything that can be checked is checked on every node before any node starts anything."""

import asyncio
import itertools
import os
import posixpath
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from clusterctl import nodeset
from clusterctl.errors import BadInput, Place
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.inventory.model import Node
from clusterctl.node.run.control import installation, lifecycle
from clusterctl.node.run.record import pinned_code
from clusterctl.node.run.slots import leases, queue_order
from clusterctl.node.run.workers.generated_files import check_rendered
from clusterctl.runs.job import checkpoints
from clusterctl.runs.job.model import Job
from clusterctl.runs.job.notify import secret_names
from clusterctl.runs.job.stored_job import as_stored
from clusterctl.runs.planning.plan import Plan
from clusterctl.runs.ssh import readiness
from clusterctl.runs.ssh.resume import Files, carry_on
from clusterctl.runs.ssh.stop import stop_on
from clusterctl.runs.ssh.watch import watch
from clusterctl.runs.status.view import Run
from clusterctl.session import node_code
from clusterctl.session.remote import Session
from clusterctl.transfer.certificate import new_credentials
from clusterctl.transfer.code_sync import sync_code
from clusterctl.transfer.secret_files import SecretFiles
from clusterctl.transfer.snapshot import Snapshot, take_snapshot
from clusterctl.units import counted, format_size

# Neither a laptop that loses its network nor a node that dies may keep `launch` from returning for long.
_OUT_OF_TOUCH_SECONDS = 30

Say = Callable[[str], None]


@dataclass(frozen=True)
class Secrets:
    for_ranks: dict[str, str]
    for_notices: dict[str, str]

    def given_to(self, node: str, plan: Plan) -> tuple[dict[str, str], dict[str, str]]:
        return self.for_ranks if node in plan.compute_nodes else {}, self.for_notices


def secrets_from_environment(job: Job) -> Secrets:
    def values(names: Iterable[str]) -> dict[str, str]:
        if missing := [name for name in names if name not in os.environ]:
            problem = f"the job needs {', '.join(missing)} from your environment"
            raise BadInput(problem, f"Set it first: export {missing[0]}=...", Place(str(job.path)))
        return {name: os.environ[name] for name in names}

    return Secrets(values(job.secrets), values(secret_names(job.notify)))


async def snapshot_of(fleet: Fleet, job: Job) -> Snapshot:
    if not job.sync:
        return Snapshot([], {})
    saves_at = posixpath.normpath(job.checkpoints.path) if job.checkpoints else None
    return await asyncio.to_thread(take_snapshot, job.sync, SecretFiles(fleet.inventory, job.sync), saves_at)


async def launch(
    fleet: Fleet, plan: Plan, code: Snapshot, secrets: Secrets, say: Say, await_steps: bool, resumed: Run | None = None
) -> Run:
    """Returns once every rank has started, or the run has ended without that. Or else at its first step, if asked.

    A plan for the queue returns once the run has its place there. Any other has its slots reserved already.
    `code` has no sources where the nodes' working directories hold it already.
    """
    allocation = plan.allocation
    readiness.require_program_in(code, plan)
    if not readiness.needs_the_workdir(plan):
        await readiness.check_nodes(fleet, plan, say)
    plan = await _provide_image(fleet, plan, say)
    files = await prepare_files(fleet, plan, dict.fromkeys(allocation.compute_nodes, plan.id), code, resumed, say)
    created = time.time()
    may_have_run = plan.past is not None
    try:
        await _install(fleet, plan, files, created, resumed, say)
        if readiness.needs_the_workdir(plan):
            await readiness.check_nodes(fleet, plan, say)
        if plan.is_queued:
            may_have_run = True
            await _start_queue_agents(fleet, plan, secrets)
        else:
            credentials = new_credentials()
            coordinator = await fleet.each(
                [allocation.coordinator],
                lambda s: s.call(lifecycle.start_coordinator, plan.id, credentials, secrets.for_notices),
            )
            port = coordinator.require_all()[allocation.coordinator.name]
            may_have_run = True

            async def start(session: Session) -> None:
                given = secrets.given_to(session.node.name, plan)
                await session.call(lifecycle.start_supervisor, plan.id, credentials, port, *given)

            (await fleet.each(allocation.members, start)).require_all()
        return await _until_started(fleet, plan, created, say, await_steps)
    except BaseException:
        # Nodes that we cannot reach give up by themselves, when the others fail to join.
        await stop_on(fleet, allocation.members, plan.id, grace=0, only_if=lambda seen: seen["launched"] == created)
        if not may_have_run:
            await fleet.each(allocation.members, lambda session: session.call(lifecycle.remove, plan.id))
        raise


async def prepare_files(
    fleet: Fleet, plan: Plan, records: Mapping[Node, str], code: Snapshot, resumed: Run | None, say: Say
) -> Files:
    """Sees to what the run goes on from, and sends the code. `records` are the run's, by the node that gets each."""
    files = await carry_on(fleet, plan, records, code, resumed, say) if plan.past or resumed else Files(code)
    await send_code(fleet, list(records), plan.job, files.code, say)
    return files


async def send_code(fleet: Fleet, nodes: Sequence[Node], job: Job, code: Snapshot, say: Say) -> None:
    for warning in code.warnings:
        say(f"warning: {warning}")
    if job.sync and code.sources:
        sent = await sync_code(fleet, nodes, code, say)
        files = counted(sum("digest" in entry for entry in code.entries), "file")
        say(f"Synced {files} from {job.sync}; {format_size(sent)} had to travel.")


async def keep_run_code(session: Session) -> str:
    """Gives its version."""
    if not await session.call(pinned_code.has, version := node_code.run_code_version()):
        await session.call(pinned_code.keep, version, node_code.run_code_packed())
    return version


async def _start_queue_agents(fleet: Fleet, plan: Plan, secrets: Secrets) -> None:
    allocation, credentials = plan.allocation, new_credentials()
    waiting = (await fleet.each(allocation.compute_nodes, lambda session: session.call(leases.entries))).require_all()
    ticket = queue_order.next_number(itertools.chain(*waiting.values()), time.time())

    async def start(session: Session, admission_controller_port: int | None = None) -> int | None:
        given = secrets.given_to(session.node.name, plan)
        return await session.call(
            lifecycle.start_queue_agent, plan.id, credentials, admission_controller_port, ticket, *given
        )

    port = (await fleet.each([allocation.coordinator], start)).require_all()[allocation.coordinator.name]
    others = (node for node in allocation.members if node != allocation.coordinator)
    (await fleet.each(others, lambda session: start(session, port))).require_all()


async def _provide_image(fleet: Fleet, plan: Plan, say: Say) -> Plan:
    if not plan.job.container:
        return plan
    from clusterctl.runs.images.distribution import provide_image  # Other launches are spared its imports.

    engines = {name: node_facts.engine for name, node_facts in plan.node_facts_by_name.items() if node_facts.engine}
    for name, image in (
        await provide_image(fleet, plan.allocation.compute_nodes, plan.job.container, engines, say)
    ).items():
        if container := plan.node_templates[name]["container"]:
            container["image"] = image
    return plan.with_node_templates(plan.node_templates)


async def _install(fleet: Fleet, plan: Plan, files: Files, created: float, resumed: Run | None, say: Say) -> None:
    job, allocation = plan.job, plan.allocation
    origin: installation.Origin = {"job": as_stored(job), "limit": allocation.limit, "code": files.code.entries}

    async def install(session: Session) -> list[str]:
        name, version = session.node.name, await keep_run_code(session)
        spec, old_workdir = plan.spec_for(name, created), files.old_workdirs.get(name)
        return await session.call(installation.install, spec, origin, version, old_workdir, files.removed)

    warnings = (await fleet.each(allocation.members, install)).require_all()
    for line in nodeset.fold_by_text({name: "; ".join(each) for name, each in warnings.items() if each}):
        say(f"warning: {line}")
    if any(node["files"] for node in plan.nodes.values()):
        (await fleet.each(allocation.workers, lambda session: session.call(check_rendered, plan.id))).require_all()
    try:
        await _settle_checkpoints(fleet, plan, resumed)
    except checkpoints.PartlyShared as error:
        if job.recovery.restarts or resumed:
            raise
        say(f"warning: {error.problem}. So its checkpoints are not copied.")


async def _settle_checkpoints(fleet: Fleet, plan: Plan, resumed: Run | None) -> None:
    if not (wanted := plan.job.checkpoints):
        return
    members, bystanders = plan.allocation.members, plan.nodes.keys() - plan.compute_nodes.keys()
    workdirs = {name: node["workdir"] for name, node in plan.nodes.items()}
    homes = {name: node_facts.survey["home"] for name, node_facts in plan.node_facts_by_name.items()}
    settled = await checkpoints.settle(fleet, members, wanted, plan.id, workdirs, homes, resumed, bystanders)
    kept = await fleet.each(
        members, lambda session: session.call(installation.keep_checkpoints, plan.id, settled[session.node.name])
    )
    kept.require_all()


async def _until_started(fleet: Fleet, plan: Plan, created: float, say: Say, await_steps: bool) -> Run:
    in_touch_at = time.monotonic()
    spec = plan.spec_for(plan.allocation.coordinator.name, created)
    has_steps = any(step["command"] or step["share"] for node in plan.nodes.values() for step in node["before"])
    ending = ", after the job's steps ..." if has_steps else " ..."
    if not plan.is_queued and spec["after_done"] is None:
        say(f"Starting {counted(plan.world_size, 'rank')} with {plan.job.launcher}{ending}")
    told: set[str] = set()
    async with aclosing(watch(fleet, spec, {node.name: node for node in plan.allocation.members})) as changes:
        async for run in changes:
            if run.started or run.is_over or (run.step and not await_steps) or run.has_its_place:
                return run
            if run.step and run.step not in told:
                told.add(run.step)
                say(f"  {run.step}")
            if not run.unreachable:
                in_touch_at = time.monotonic()
            elif time.monotonic() - in_touch_at > _OUT_OF_TOUCH_SECONDS:
                raise NodesFailed(run.unreachable)
    raise AssertionError("a watch does not end by itself")
