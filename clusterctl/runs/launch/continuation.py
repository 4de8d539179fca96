"""Whether a run may be restarted or resumed from, and with which job and code."""

import contextlib
import math
from dataclasses import replace

from clusterctl import nodeset
from clusterctl.errors import BadInput, ClusterctlError
from clusterctl.fleet import Fleet
from clusterctl.node.run.control import installation
from clusterctl.node.run.model.spec import Spec
from clusterctl.runs.job.model import Job
from clusterctl.runs.job.stored_job import from_stored, read_again
from clusterctl.runs.launch.earlier_attempts import past_of
from clusterctl.runs.launch.options import RestartOptions, Say, StartContext
from clusterctl.runs.launch.preparation import snapshot_of
from clusterctl.runs.planning.plan import Past, Plan
from clusterctl.runs.status.view import RunState, RunStatus
from clusterctl.transfer.snapshot import Snapshot

NAME_CHECKPOINTS = (
    "Name the folder that it saves in with 'checkpoints:' in the job, and clusterctl brings them to every node."
)


def refuse_unless_ended(run: RunStatus, options: RestartOptions) -> None:
    if run.state == RunState.SUCCEEDED and not (options.sync or options.settings or options.retrain):
        fix = (
            f"To train on, change a variable with -e, or start a new run: clusterctl launch JOB --resume-from {run.id}"
        )
        raise ClusterctlError(f"{run.id} has succeeded", fix)
    if run.state in (RunState.RUNNING, RunState.STARTING, RunState.QUEUED):
        raise ClusterctlError(f"{run.id} is {run.state}", f"Stop it first: clusterctl stop {run.id}")
    if renamed := [name for name, node in run.hosts.items() if node.name != name]:
        fix = "Give them their old names in the inventory, or use 'launch --resume-from'."
        raise ClusterctlError(f"{nodeset.fold(renamed)} had other names when {run.id} was launched", fix)
    if not options.force:
        require_proof(run)


def require_proof(run: RunStatus) -> None:
    where = f"{nodeset.fold(run.fence.silent)}, which cannot be reached"
    fix = f"Try again when it answers. If you know that it is off: clusterctl restart {run.id} --force"
    if run.fence.seconds_left == math.inf:
        raise ClusterctlError(f"{run.id} may still be running on {where}", fix)
    if run.fence.may_be_superseded:
        why = "That is ruled out only when more than half of its nodes have stayed up and answer."
        raise ClusterctlError(f"{run.id} may have been restarted on {where}", f"{why} {fix}")


async def job_and_code(
    fleet: Fleet, run: RunStatus, origin: installation.Origin, spec: Spec, options: RestartOptions
) -> tuple[Job, Snapshot]:
    stored = origin["job"]
    if options.sync:
        job = read_again(stored, fleet.inventory, options.settings)
        if (job.workdir is None) != spec["owns_workdir"]:
            raise ClusterctlError("the job has changed between 'sync' and 'workdir'", "Launch a new run.")
        return replace(job, name=spec["job"]), await snapshot_of(fleet, job)
    job = from_stored(stored, spec, fleet.inventory, options.settings)
    # A node that is new to the run can be given its code only if this machine has the very same.
    with contextlib.suppress(BadInput):  # What can no longer be synced is not the same.
        if job.sync and job.sync.is_dir() and (code := await snapshot_of(fleet, job)).entries == origin["code"]:
            return job, code
    return job, Snapshot(origin["code"], {})


def read_past(
    fleet: Fleet,
    run: RunStatus,
    origin: installation.Origin,
    spec: Spec,
    job: Job,
    code: Snapshot,
    options: RestartOptions,
    say: Say,
) -> Past:
    sent = {entry["path"]: entry for entry in origin["code"]}
    edited = {entry["path"] for entry in code.entries if sent.get(entry["path"]) != entry}
    try:
        past = past_of(run, spec, from_stored(origin["job"], spec, fleet.inventory, {}), job, edited, options.retrain)
    except BadInput:  # The earlier job may need a variable that the inventory no longer has.
        past = past_of(run, spec, replace(job, settings=origin["job"]["settings"]), job, edited, retrain=True)
    if past.after_done is not None:
        say("Its ranks have finished, so only the steps that are left will run. --retrain would run the ranks too.")
    return past


def require_resumable(resumed: RunStatus, job: Job, context: StartContext) -> None:
    if not (resumed.is_over or resumed.state == RunState.STOPPING) or resumed.may_revive:
        problem = f"{resumed.id} is {resumed.state}" + (", and may yet go on" if resumed.may_revive else "")
        raise ClusterctlError(problem, f"Stop it first: {context.command(f'stop {resumed.id}')}")
    if job.workdir and not job.checkpoints:
        problem = "with its own 'workdir' and no 'checkpoints', the job has nowhere to put the old run's files"
        raise BadInput(problem, NAME_CHECKPOINTS)


def inherits_from(run: RunStatus, plan: Plan) -> RunStatus | None:
    """A restarted run with no record of its checkpoints inherits them as a new one would."""
    has_record = run.state != RunState.SUCCEEDED and run.spec["checkpoints"]
    return run if plan.job.checkpoints and not has_record else None
