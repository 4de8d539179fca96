"""The order of the steps that start a run over SSH, for a launch and for a restart."""

from functools import partial

from clusterctl import nodeset
from clusterctl.errors import ClusterctlError
from clusterctl.fleet import Fleet
from clusterctl.runs.job.model import Job
from clusterctl.runs.launch.continuation import NAME_CHECKPOINTS, inherits_from, require_resumable
from clusterctl.runs.launch.options import DryRun, LaunchOptions, PreparedRun, RestartOptions, Say, StartContext
from clusterctl.runs.launch.preparation import secrets_from_environment, snapshot_of
from clusterctl.runs.ssh.launch import launch
from clusterctl.runs.ssh.queued_secrets import give_secrets
from clusterctl.runs.ssh.reservation import Busy, reserve
from clusterctl.runs.ssh.restart import drain_lost_workers, plan_restart
from clusterctl.runs.ssh.survey import obstacles_of, place, plan_launch
from clusterctl.runs.ssh.takeover import await_fence, require_own_checkpoint_folder, take_over
from clusterctl.runs.status.view import RunStatus


async def dry_run(fleet: Fleet, job: Job, limit: str | None, say: Say) -> DryRun:
    plan = await plan_launch(fleet, job, limit, say, may_wait=True)
    return DryRun(plan, obstacles=obstacles_of(plan) if plan.is_queued else None)


async def prepare_launch(fleet: Fleet, job: Job, options: LaunchOptions, context: StartContext) -> PreparedRun:
    secrets, resumed = secrets_from_environment(job), options.resumed
    plan = await place(fleet, job, options.limit, context.say, resumed, options.queue)
    if resumed:
        require_resumable(resumed, plan.job, context)
        new = [name for name in plan.workers if name not in resumed.workdirs_by_host()]
        if new and not plan.job.checkpoints:
            raise ClusterctlError(f"{resumed.id} has no files on {nodeset.fold(new)}", NAME_CHECKPOINTS)
        await await_fence(fleet, resumed, context.say)
    await require_own_checkpoint_folder(fleet, plan, resumed.unreachable if resumed else {})
    await context.check(plan)
    code = await snapshot_of(fleet, plan.job)
    return PreparedRun(plan, partial(launch, fleet, plan, code, secrets, context, resumed), job.recovery.restarts)


async def prepare_restart(fleet: Fleet, run: RunStatus, options: RestartOptions, context: StartContext) -> PreparedRun:
    if run.nodes_without_secrets:
        return PreparedRun(None, partial(give_secrets, fleet, run, options))
    plan, code = await plan_restart(fleet, run, options, context.say)
    if not options.is_unattended:
        await require_own_checkpoint_folder(fleet, plan, run.unreachable)
        await context.check(plan)

    async def start() -> RunStatus:
        secrets = secrets_from_environment(plan.job)
        try:
            reserved = await reserve(fleet, plan)
        except Busy as busy:
            fix = f"To wait for them: {context.command(f'launch JOB --queue --resume-from {run.id}')}"
            raise ClusterctlError(busy.problem, fix) from None
        await take_over(fleet, run, reserved, options.force, context.say)
        await drain_lost_workers(fleet, run, reserved)
        return await launch(fleet, reserved, code, secrets, context, inherits_from(run, reserved))

    return PreparedRun(plan, start, plan.job.recovery.restarts)
