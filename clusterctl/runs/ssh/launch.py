"""Starting a run. Everything that can be checked is checked on every node before any node starts anything."""

import itertools
import time
from contextlib import aclosing

from clusterctl import nodeset
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.node.run.control import installation, lifecycle
from clusterctl.node.run.slots import leases, queue_order
from clusterctl.node.run.workers.generated_files import check_rendered
from clusterctl.node.tls import Credentials
from clusterctl.runs.job.stored_job import as_stored
from clusterctl.runs.launch import readiness
from clusterctl.runs.launch.options import Say, StartContext
from clusterctl.runs.launch.preparation import Secrets, keep_run_code, prepare_files
from clusterctl.runs.launch.resume import Files
from clusterctl.runs.planning.plan import Plan
from clusterctl.runs.ssh.checkpoint_folders import PartlyShared, settle_checkpoints
from clusterctl.runs.ssh.stop import stop_on
from clusterctl.runs.ssh.watch import watch
from clusterctl.runs.status.view import RunStatus
from clusterctl.session.remote import Session
from clusterctl.transfer.certificate import new_credentials
from clusterctl.transfer.snapshot import Snapshot
from clusterctl.units import counted

# Neither a laptop that loses its network nor a node that dies may keep `launch` from returning for long.
_OUT_OF_TOUCH_SECONDS = 30


async def launch(
    fleet: Fleet, plan: Plan, code: Snapshot, secrets: Secrets, context: StartContext, resumed: RunStatus | None
) -> RunStatus:
    """Returns once every rank has started, or the run has ended without that. Or else at its first step, if asked.

    A plan for the queue returns once the run has its place there. Any other has its slots reserved already.
    `code` has no sources where the nodes' working directories hold it already.
    """
    allocation, say = plan.allocation, context.say
    readiness.require_program_in(code, plan)
    await readiness.warn_of_unread_files(fleet, plan, allocation.workers[0], say)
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
            await _start_queue_agents(fleet, plan, secrets, say)
        else:
            credentials = new_credentials()
            if plan.job.recovery.restarts:
                await _prepare_rejoining(fleet, plan, credentials, secrets, say)
            coordinator = await fleet.call(
                [allocation.coordinator], lifecycle.start_coordinator, plan.id, credentials, secrets.for_notices
            )
            port = coordinator.require_all()[allocation.coordinator.name]
            may_have_run = True

            async def start(session: Session) -> None:
                given = secrets.given_to(session.node.name, plan)
                await session.call(lifecycle.start_supervisor, plan.id, credentials, port, *given)

            (await fleet.each(allocation.members, start)).require_all()
        return await _until_started(fleet, plan, created, context)
    except BaseException:
        # Nodes that we cannot reach give up by themselves, when the others fail to join.
        await stop_on(fleet, allocation.members, plan.id, grace=0, only_if=lambda seen: seen["launched"] == created)
        if not may_have_run:
            await fleet.call(allocation.members, lifecycle.remove, plan.id)
        raise


async def _prepare_rejoining(fleet: Fleet, plan: Plan, credentials: Credentials, secrets: Secrets, say: Say) -> None:
    async def prepare(session: Session) -> list[str] | None:
        name = session.node.name
        needs = readiness.needs_of(plan, plan.plan_as_worker(name), True) if name in plan.compute_nodes else None
        for_ranks, for_notices = secrets.given_to(name, plan)
        return await session.call(lifecycle.prepare_rejoining, plan.id, credentials, needs, for_ranks | for_notices)

    refusals = (await fleet.each(plan.allocation.members, prepare)).require_all()
    texts = {
        name: "would not rejoin the run after a reboot: {}\n  {}".format(*why) for name, why in refusals.items() if why
    }
    for line in nodeset.fold_by_text(texts):
        say(f"warning: {line}")


async def _start_queue_agents(fleet: Fleet, plan: Plan, secrets: Secrets, say: Say) -> None:
    allocation, credentials = plan.allocation, new_credentials()
    await _prepare_rejoining(fleet, plan, credentials, secrets, say)
    waiting = (await fleet.call(allocation.compute_nodes, leases.entries)).require_all()
    ticket = queue_order.next_number(itertools.chain(*waiting.values()), time.time())

    async def start(session: Session, port: int | None = None) -> int | None:
        given = secrets.given_to(session.node.name, plan)
        return await session.call(lifecycle.start_queue_agent, plan.id, credentials, port, ticket, *given)

    port = (await fleet.each([allocation.coordinator], start)).require_all()[allocation.coordinator.name]
    others = (node for node in allocation.members if node != allocation.coordinator)
    (await fleet.each(others, lambda session: start(session, port))).require_all()


async def _provide_image(fleet: Fleet, plan: Plan, say: Say) -> Plan:
    if not plan.job.container:
        return plan
    from clusterctl.runs.images.distribution import provide_image  # Other launches are spared its imports.

    engines = {name: facts.engine for name, facts in plan.node_facts.items() if facts.engine}
    for name, image in (
        await provide_image(fleet, plan.allocation.compute_nodes, plan.job.container, engines, say)
    ).items():
        if container := plan.node_templates[name]["container"]:
            container["image"] = image
    return plan.with_node_templates(plan.node_templates)


async def _install(fleet: Fleet, plan: Plan, files: Files, created: float, resumed: RunStatus | None, say: Say) -> None:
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
        (await fleet.call(allocation.workers, check_rendered, plan.id)).require_all()
    try:
        await settle_checkpoints(fleet, plan, resumed)
    except PartlyShared as error:
        if job.recovery.restarts or resumed:
            raise
        say(f"warning: {error.problem}. So its checkpoints are not copied.")


async def _until_started(fleet: Fleet, plan: Plan, created: float, context: StartContext) -> RunStatus:
    in_touch_at = time.monotonic()
    spec = plan.spec_for(plan.allocation.coordinator.name, created)
    has_steps = any(step["command"] or step["share"] for node in plan.nodes.values() for step in node["before"])
    ending = ", after the job's steps ..." if has_steps else " ..."
    if not plan.is_queued and spec["after_done"] is None:
        context.say(f"Starting {counted(plan.world_size, 'rank')} with {plan.job.launcher}{ending}")
    announced: set[str] = set()
    async with aclosing(watch(fleet, spec, {node.name: node for node in plan.allocation.members})) as changes:
        async for run in changes:
            if run.started or run.is_over or (run.step and not context.await_steps) or run.has_joined_queue:
                return run
            if run.step and run.step not in announced:
                announced.add(run.step)
                context.say(f"  {run.step}")
            if not run.unreachable:
                in_touch_at = time.monotonic()
            elif time.monotonic() - in_touch_at > _OUT_OF_TOUCH_SECONDS:
                raise NodesFailed(run.unreachable)
    raise AssertionError("a watch does not end by itself")
