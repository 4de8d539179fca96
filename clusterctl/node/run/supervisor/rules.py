"""A supervisor's rules: what to do next, given the desired state and its age. Nothing here does I/O."""

from __future__ import annotations

from typing import NamedTuple

from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.model.status import DesiredState
from clusterctl.node.run.model.timing import ERROR_WAIT_SECONDS, JOIN_SECONDS, REJOIN_TIMEOUTS, SILENT_SECONDS


class SupervisorState(NamedTuple):
    attempt: int
    has_begun: bool
    is_ended: bool
    silence: float  # Since the newest acknowledged report was sent.
    failed_for: float | None = None
    is_stopping: bool = False
    is_shutting_down: bool = False
    is_overdue: bool = False  # The time to live that came with the newest reply is up.
    attempt_term: int = 1
    term: int = 1  # The newest that it has heard of.
    is_abandoned: bool = False  # It has rebooted, and the other nodes are up and have long had no supervisors.


def next_action(state: SupervisorState, desired: DesiredState | None, spec: Spec) -> str:
    """One of exit, fence, stop, kill, next_attempt and terminate, or else the action that the coordinator asks for."""
    action = desired["action"] if desired else "wait"
    limit = _silence_limit(state, action, spec["failure_timeout"])
    if state.is_ended and _may_exit(state, desired, spec, limit):
        return "exit"
    is_deposed = desired and desired["run"]["term"] < state.term
    if action != "exit" and (state.silence > limit or is_deposed):
        # The coordinator may take us for dead from now on, so nothing here may go on writing.
        return "fence"
    if state.is_overdue and not state.is_ended and (state.has_begun or action != "wait"):
        return "kill"
    if state.is_stopping:
        return "stop"
    if desired and (desired["run"]["attempt"], desired["run"]["attempt_term"]) != (state.attempt, state.attempt_term):
        return "next_attempt" if state.is_ended else "kill"
    if action in ("terminate", "exit"):
        return "terminate"
    if state.failed_for is not None and state.failed_for > 3 * ERROR_WAIT_SECONDS and action in ("wait", "work"):
        return "terminate"  # The coordinator should have said so by now.
    return action


def _silence_limit(state: SupervisorState, action: str, failure_timeout: float) -> float:
    if (state.is_stopping or state.is_shutting_down) and state.is_ended:
        return min(SILENT_SECONDS, failure_timeout)
    return JOIN_SECONDS if action == "wait" and not state.has_begun else failure_timeout


def patience(desired: DesiredState | None, spec: Spec) -> float:
    """How long a node that has lost its coordinator waits for a cut to heal, or for an election."""
    if not desired or not spec["restarts"]:
        return 0
    waiting = spec["wait_for_nodes"] if _has_restarts_left(desired, spec) and desired["run"]["voters"] else 0
    return max(REJOIN_TIMEOUTS * spec["failure_timeout"], waiting)


def _has_restarts_left(desired: DesiredState, spec: Spec) -> bool:
    return desired["run"]["attempt"] - spec["first_attempt"] < spec["restarts"]


def _may_exit(state: SupervisorState, desired: DesiredState | None, spec: Spec, silence_limit: float) -> bool:
    action = desired["action"] if desired else "wait"
    # A verdict is about to come, and may need this node's consent.
    is_needed = desired and spec["has_failover"] and not _has_restarts_left(desired, spec)
    if action == "exit" or (state.is_shutting_down and action != "work" and not is_needed):
        return True
    is_leaving = state.is_stopping or state.is_shutting_down or state.is_abandoned
    return state.silence > silence_limit + (0 if is_leaving else patience(desired, spec))
