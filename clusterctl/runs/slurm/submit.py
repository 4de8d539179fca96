"""Planning a job for nodes that are not known yet, and handing it to Slurm."""

import os
import time
from collections.abc import Awaitable
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import TypeVar

from clusterctl.documents.fields import located
from clusterctl.errors import BadInput, ClusterctlError, NodeError, Place
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.node.run.control import installation, lifecycle, preflight
from clusterctl.node.run.model.checkpoints import Inheritance, Settings
from clusterctl.node.run.slurm import client, programs
from clusterctl.node.run.slurm.submission import NodeTable, placeholder
from clusterctl.runs.job.model import Job
from clusterctl.runs.job.stored_job import as_stored
from clusterctl.runs.launch import readiness
from clusterctl.runs.launch.continuation import (
    inherits_from,
    job_and_code,
    read_past,
    refuse_unless_ended,
    require_resumable,
)
from clusterctl.runs.launch.options import DryRun, LaunchOptions, PreparedRun, RestartOptions, Say, StartContext
from clusterctl.runs.launch.preparation import (
    keep_run_code,
    new_run_id,
    prepare_files,
    secrets_from_environment,
    snapshot_of,
    survey_request,
)
from clusterctl.runs.planning.allocation import Allocation
from clusterctl.runs.planning.node_facts import NodeFacts
from clusterctl.runs.planning.plan import Past, Plan, make_plan
from clusterctl.runs.slurm import backend
from clusterctl.runs.slurm.script import Request, request_for, script_for
from clusterctl.runs.slurm.states import can_never_start
from clusterctl.runs.status.view import RunState, RunStatus
from clusterctl.transfer.certificate import new_credentials
from clusterctl.transfer.snapshot import Snapshot

T = TypeVar("T")

# Slurm gives a job its reason for waiting at its next pass, which a busy one may put off.
_CONSIDERING_SECONDS = 10


@dataclass(frozen=True)
class Submission:
    plan: Plan
    request: Request
    mark: str

    @property
    def script(self) -> str:
        return script_for(self.plan.id, self.request)


async def dry_run(fleet: Fleet, job: Job, limit: str | None, say: Say) -> DryRun:
    submission = await _on_login(fleet, plan_submission(fleet, job, limit, is_shown=True))
    return DryRun(submission.plan, submission.script)


async def prepare_launch(fleet: Fleet, job: Job, options: LaunchOptions, context: StartContext) -> PreparedRun:
    secrets_from_environment(job)  # Refused before the login node is dialled.
    submission = await _on_login(fleet, plan_submission(fleet, job, options.limit))
    plan, resumed = submission.plan, options.resumed
    if resumed:
        require_resumable(resumed, plan.job, context)
    code = await snapshot_of(fleet, plan.job)
    return PreparedRun(plan, lambda: _on_login(fleet, _submit(fleet, submission, code, context, resumed)))


async def prepare_restart(fleet: Fleet, run: RunStatus, options: RestartOptions, context: StartContext) -> PreparedRun:
    submission, code = await _on_login(fleet, _plan_resubmission(fleet, run, options, context.say))
    resumed = inherits_from(run, submission.plan)
    return PreparedRun(submission.plan, lambda: _on_login(fleet, _submit(fleet, submission, code, context, resumed)))


async def _on_login(fleet: Fleet, work: Awaitable[T]) -> T:
    try:
        return await work
    except NodeError as error:
        raise NodesFailed({fleet.inventory.nodes[0].name: error}) from None


async def plan_submission(
    fleet: Fleet,
    job: Job,
    limit: str | None,
    is_shown: bool = False,
    run_id: str | None = None,
    past: Past | None = None,
) -> Submission:
    """A plan that `is_shown` has blanks that are easier to read."""
    login, place = fleet.inventory.nodes[0], Place(str(job.path))
    if limit:
        raise BadInput("Slurm chooses the nodes, so there is no --limit", "Set 'nodes' or 'group' in the job.")
    if job.container:
        fix = "Docker would take its ranks out of Slurm's control. Use 'venv' or 'conda'."
        raise BadInput("a job with a 'container' cannot go through Slurm", fix, place)
    settings = (fleet.inventory.slurm or {}) | job.slurm
    allocation = os.environ.get("SLURM_JOB_ID", "")
    session = await fleet.session(login)
    if allocation.isascii() and allocation.isdigit():
        partition = await session.call(programs.allocation, allocation)
    else:
        allocation, name = "", job.slurm.get("partition") or job.group or settings.get("partition")
        partition = await session.call(programs.partition, name, settings.get("gpu_type"))
    with located(place):
        request = request_for(job, settings, partition, allocation or None)
    seen = await session.call(preflight.survey, survey_request(fleet.inventory, job, login, False))
    run_id = run_id or new_run_id(job)
    mark = "" if is_shown else f":{run_id.rpartition('-')[2]}"
    seen |= {"python": placeholder("python", mark), "path": placeholder("path", mark), "has_infiniband": True}
    seen["accelerators"] = {"kind": request.accelerator, "ids": []}
    numbers = range(1, request.workers + request.spares + 1)
    nodes = tuple(
        replace(login, name=placeholder(f"node{number}", mark), slots=request.slots or None) for number in numbers
    )
    facts = {
        node.name: NodeFacts(
            node, seen, placeholder(f"address{n}", mark), placeholder(f"interface{n}", mark), is_allocated=True
        )
        for n, node in zip(numbers, nodes, strict=True)
    }
    chosen = Allocation(nodes[: request.workers], nodes[0], nodes[request.workers :])
    return Submission(make_plan(run_id, job, chosen, facts, past), request, mark)


async def _plan_resubmission(
    fleet: Fleet, run: RunStatus, options: RestartOptions, say: Say
) -> tuple[Submission, Snapshot]:
    refuse_unless_ended(run, options)
    session = await fleet.session(fleet.inventory.nodes[0])
    origin, spec = await session.call(installation.read_origin, run.record)
    if not origin:
        raise ClusterctlError(f"the job of {run.id} was never stored", "Launch it again.")
    job, code = await job_and_code(fleet, run, origin, spec, options)
    job = replace(job, nodes=job.nodes or len(run.spec["workers"]))
    submission = await plan_submission(
        fleet, job, None, run_id=run.id, past=read_past(fleet, run, origin, spec, job, code, options, say)
    )
    if not submission.request.allocation:  # A refusal must come before the run's record is changed.
        await session.call(client.test_submission, submission.request.options)
    if errors := await backend.stop(fleet, run.record, grace=0):
        raise NodesFailed(errors)
    return submission, code


def _checkpoints(plan: Plan, resumed: RunStatus | None) -> Settings | None:
    """The nodes of a Slurm cluster are taken to share the folder, as they must the working directory."""
    if not (wanted := plan.job.checkpoints):
        return None
    first = plan.workers[0]
    home = plan.node_facts[first].survey["home"]
    inherited: Inheritance | None = None
    if resumed and resumed.slurm:
        former = resumed.spec["checkpoints"]
        inherited = {
            "run": resumed.id,
            "folder": former["folder"] if former else wanted.folder(resumed.slurm.workdir, home),
            "is_shared": True,
            "node_rank": 0,
            "node_count": len(resumed.workers),
            "has_succeeded": resumed.state == RunState.SUCCEEDED,
        }
    folder = wanted.folder(plan.nodes[first]["workdir"], home)
    return wanted.settings(folder, is_shared=True, inherit=inherited)


async def _submit(
    fleet: Fleet, submission: Submission, code: Snapshot, context: StartContext, resumed: RunStatus | None
) -> RunStatus:
    """Returns as a launch over SSH does, or once Slurm has said why the job has to wait."""
    plan, login = submission.plan, fleet.inventory.nodes[0]
    job, first, say = plan.job, plan.workers[0], context.say
    secrets = secrets_from_environment(job)
    readiness.require_program_in(code, plan)
    await readiness.warn_of_unread_files(fleet, plan, login, say)
    session = await fleet.session(login)
    record = await session.call(client.record_of, fleet.inventory.work_root, plan.id)
    files = await prepare_files(fleet, plan, {login: record}, code, resumed, say)
    spec = plan.spec_for(first, time.time())
    spec["checkpoints"] = _checkpoints(plan, resumed)
    # Slurm ends a job whose first node dies, and does not give it a node back.
    spec["has_failover"], spec["wait_for_nodes"] = False, min(spec["wait_for_nodes"], 4 * spec["failure_timeout"])
    table: NodeTable = {
        "mark": submission.mark,
        "wishes": survey_request(fleet.inventory, job, login, True),
        "needs": readiness.needs_of(plan, plan.nodes[first]),
        "node_templates": list(plan.node_templates.values()),
    }
    origin: installation.Origin = {"job": as_stored(job), "limit": None, "code": files.code.entries}
    handover = {"credentials": new_credentials(), "secrets": secrets.for_ranks, "notify_secrets": secrets.for_notices}
    old_workdir = files.old_workdirs.get(login.name)
    version = await keep_run_code(session)
    arguments = spec, origin, version, table, submission.script, handover, submission.request.allocation, old_workdir
    await session.call(client.submit, fleet.inventory.work_root, *arguments, files.removed)
    try:
        run = await _until_considered(fleet, await backend.look_at(fleet, record), say, context.await_steps)
        if can_never_start(run):
            raise BadInput(
                f"Slurm would never start the job: {run.waits_for[0]}", "Check 'slurm' in the job and the inventory."
            )
    except BaseException:
        if not await backend.stop(fleet, record, grace=0) and not plan.past:
            await fleet.call([login], lifecycle.remove, record)
        raise
    if submission.request.allocation and not run.is_over:
        say("The run ends with this allocation, so a batch script has to wait for it: use --follow or 'wait'.")
    return run


async def _until_considered(fleet: Fleet, run: RunStatus, say: Say, await_steps: bool) -> RunStatus:
    assert run.slurm
    say(f"Submitted to Slurm, in its job {run.slurm.id} ...")
    deadline = time.monotonic() + _CONSIDERING_SECONDS
    async with aclosing(backend.changes(fleet, run)) as changes:
        async for run in changes:
            has_to_wait = run.slurm and (run.slurm.reason != "None" or time.monotonic() > deadline)
            if (
                run.started
                or run.is_over
                or (run.step and not await_steps)
                or (run.state == RunState.QUEUED and has_to_wait)
            ):
                break
    return run
