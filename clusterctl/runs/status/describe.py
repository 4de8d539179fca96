"""Phrases about a run, for messages and tables."""

import time
from collections.abc import Callable

from clusterctl import nodeset
from clusterctl.node.run.model.spec import PastAttempt
from clusterctl.runs.status.failure_report import report_lines
from clusterctl.runs.status.view import RunState, RunStatus
from clusterctl.units import counted, format_duration


def local_time(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def duration_text(run: RunStatus) -> str:
    end = run.ended if run.is_over or run.state == RunState.UNKNOWN else time.time()
    return format_duration(end - run.started) if run.started and end else "-"


def size_text(run: RunStatus) -> str:
    return f"{counted(run.world_size, 'rank')} on {nodes_text(run)}"


def nodes_text(run: RunStatus) -> str:
    return counted(len(run.workers), "node") if run.is_unplaced else nodeset.fold(run.workers)


def past_text(past: PastAttempt) -> str:
    changes = ", ".join(
        f"{name}={'(unset)' if old is None else old} (then {new})"
        for name, (old, new) in past.get("changed", {}).items()
    )
    text = f"{past['attempt']}: " + (f"{past['node']}: " if past["node"] else "") + past["message"]
    return f"{text}, with {changes}" if changes else text


def failure_lines(run: RunStatus, command: Callable[[str], str]) -> list[str]:
    """Not of a failure that the run got over, which its history has."""
    is_past = run.history and run.cause and run.history[-1]["message"] == run.cause["message"]
    if (
        not run.cause
        or (is_past and run.state not in (RunState.FAILED, RunState.LOST))
        or run.state in (RunState.STOPPED, RunState.SUCCEEDED)
    ):
        return []
    reason = [f"It was not restarted: {run.not_restarted}."] if run.not_restarted else []
    if missed := nodeset.fold(run.gave_up_on):
        force = f" (with --force, if you know that {nodeset.fold(run.unreachable)} is off)" if run.unreachable else ""
        reason.append(f"It waited for {missed}, and gave up. To go on: {command(f'restart {run.id}')}{force}")
    if run.after_done is not None and run.is_over:
        reason.append(f"Its ranks had finished. To run only the steps that are left: {command(f'restart {run.id}')}")
    return [*report_lines(run.cause, with_tail=True), *reason]
