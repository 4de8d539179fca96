"""A run's state, from what Slurm and the copies of its nodes' records say. Nothing here does I/O."""

import re
from dataclasses import replace
from typing import cast

from clusterctl.inventory.model import Node
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.slurm.client import ENDED, JobView
from clusterctl.runs.status.view import LAUNCH_SECONDS, RunState, RunStatus, SlurmJob, summarise

_AGAIN = "Go on from its checkpoint with `clusterctl restart`."
# By Slurm's state: the kind of cause, its message and its fix.
_ENDINGS = {
    "TIMEOUT": ("time_limit", "Slurm ended it at its time limit", f"{_AGAIN} 'time' under 'slurm' sets the limit."),
    "DEADLINE": ("time_limit", "Slurm could not have finished it by its deadline", "Launch it again."),
    "PREEMPTED": ("preempted", "Slurm gave its nodes to a job of higher priority", _AGAIN),
    "NODE_FAIL": ("node_lost", "Slurm ended it, because one of its nodes failed", _AGAIN),
    "BOOT_FAIL": ("node_lost", "Slurm could not boot one of its nodes", _AGAIN),
    "OUT_OF_MEMORY": ("slurm", "Slurm ended it for using more than its memory", "Raise 'memory' under 'slurm'."),
}
_PRINTED = {"TIME LIMIT": "TIMEOUT", "PREEMPTION": "PREEMPTED", "NODE FAILURE": "NODE_FAIL"}
_CANCELLED = re.compile(r"\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED AT \S+(?: DUE TO ([A-Z ]*[A-Z]))?")
_REASONS = {
    "Resources": "its nodes are in use",
    "Priority": "other jobs are ahead of it",
    "None": "Slurm has yet to consider it",
    "BeginTime": "its start time has not come",
    "Dependency": "it waits for another job",
    "JobHeld": "it is on hold",
    "Reservation": "its reservation has not begun",
    "ReqNodeNotAvail": "some of its nodes are down or reserved",
    "Nodes required": "some of its nodes are down or reserved",
    "PartitionDown": "its partition is down",
    "PartitionTimeLimit": "its time is more than the partition allows",
    "PartitionNodeLimit": "the partition does not have that many nodes for it",
    "QOS": "a limit of its QOS is reached",
    "Assoc": "a limit of its account is reached",
}
_HOPELESS = re.compile(r"PartitionTimeLimit|PartitionConfig|BadConstraints|Invalid|NotAllowed|PerJob|NeverSatisfied")


def reason_in_words(reason: str) -> str:
    words = next((words for start, words in _REASONS.items() if reason.startswith(start)), None)
    return f"{words} (Slurm: {reason.partition(',')[0][:40]})" if words else f"Slurm says: {reason}"


def can_never_start(run: RunStatus) -> bool:
    return bool(run.slurm and run.state == RunState.QUEUED and _HOPELESS.search(run.slurm.reason))


def _ending(look: JobView) -> str | None:
    """What Slurm printed stays when it has forgotten the job, and is there while it still shows the job as ending."""
    reasons = _CANCELLED.findall(look["output"])
    printed = next((_PRINTED[each] for each in reasons if each in _PRINTED), None)
    # How an allocation ended is no concern of a step that had ended before.
    has_ended_before = look["receipt"] and look["receipt"]["is_step"] and look["is_released"]
    state = look["job"]["state"] if look["job"] and not has_ended_before else None
    return printed or (state if state in _ENDINGS else "CANCELLED" if reasons else state if state in ENDED else None)


def _cause(kind: str, message: str, fix: str, node: str | None = None) -> Cause:
    return {**causes.cause(kind, node, message), "fix": fix}


def run_of(look: JobView, login: Node, now: float) -> RunStatus:
    spec, receipt, job = cast(Spec, look["spec"]), look["receipt"], look["job"]
    node_views = {each["node"]: each for each in look["node_views"]}
    hosts = {name: replace(login, name=name, via=login) for name in node_views}
    is_placed = all(
        name in node_views and node_views[name]["first_attempt"] == spec["first_attempt"] for name in spec["members"]
    )
    ending = _ending(look)
    state, reason = ending or (job["state"] if job else "UNKNOWN"), job["reason"] if job else ""
    slurm = SlurmJob(receipt["job"] if receipt else None, state, reason, look["record"], look["workdir"], is_placed)
    if is_placed:
        run = replace(summarise(spec, node_views, hosts, {}, now), slurm=slurm, may_revive=False)
        is_own_end = run.state in (RunState.SUCCEEDED, RunState.STOPPED) or (
            run.has_verdict and look["is_released"] and ending == "CANCELLED"
        )
        if state in ("SUSPENDED", "STOPPED"):
            return replace(run, warnings=["Slurm has suspended it"])
        if is_own_end or not run.is_over or ending not in (*_ENDINGS, "CANCELLED"):
            return run
    else:
        run = RunStatus(spec["id"], spec, RunState.STARTING, spec["first_attempt"], node_views, hosts, {}, slurm=slurm)
        if state == "PENDING":
            return replace(run, state=RunState.QUEUED, slurm=slurm._replace(waits_for=reason_in_words(reason)))
        if look["is_live"] or (not receipt and now - spec["launched"] < LAUNCH_SECONDS):
            return run
    outcome, cause = _outcome(look, ending)
    overall = run.coordinator_status and {**run.coordinator_status, "not_restarted": None}
    return replace(
        run,
        state=outcome,
        cause=cause,
        coordinator_status=overall,
        ended=run.ended or look["last_written"],
        warnings=[],
    )


def _outcome(look: JobView, ending: str | None) -> tuple[RunState, Cause | None]:
    """Of a run that has no verdict of its own, or whose failure was only that Slurm ended it."""
    if ending in _ENDINGS:
        return RunState.FAILED, _cause(*_ENDINGS[ending])
    for node, (problem, fix) in look["problems"].items():
        return RunState.FAILED, _cause("slurm", problem, fix, node)
    if look["is_stopped"] or ending == "CANCELLED":
        return RunState.STOPPED, None
    if not look["receipt"]:
        return RunState.LOST, causes.cause(
            "interrupted", None, "the launch was interrupted before Slurm had taken the job"
        )
    if tail := look["output"].strip().splitlines()[-20:]:
        return RunState.FAILED, {**_cause("slurm", "Slurm's job ended before the ranks started", ""), "tail": tail}
    fix = "Unless it was cancelled, put the inventory's work_root on storage that all nodes share."
    return RunState.FAILED if ending else RunState.LOST, _cause("slurm", "Slurm's job ended, and gave no reason", fix)
