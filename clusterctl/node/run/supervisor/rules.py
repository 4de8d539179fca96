"""A supervisor's rules: what to do next, given the desired state and its age. Nothing here does I/O."""

from __future__ import annotations

from typing import NamedTuple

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


def next_action(state: SupervisorState, desired: DesiredState | None, failure_timeout: float, restarts: int) -> str:
    """One of exit, fence, stop, kill, next_attempt and terminate, or else the action that the coordinator asks for."""
    action = desired["action"] if desired else "wait"
    if state.is_ended and _may_exit(state, action, failure_timeout, bool(restarts and desired)):
        return "exit"
    if action != "exit" and state.silence > _silence_limit(state, action, failure_timeout):
        # The coordinator may take us for dead from now on, so nothing here may go on writing.
        return "fence"
    if state.is_overdue and not state.is_ended and (state.has_begun or action != "wait"):
        return "kill"
    if state.is_stopping:
        return "stop"
    if desired and desired["run"]["attempt"] > state.attempt:
        return "next_attempt" if state.is_ended else "kill"
    if action in ("terminate", "exit"):
        return "terminate"
    if state.failed_for is not None and state.failed_for > 3 * ERROR_WAIT_SECONDS and action in ("wait", "work"):
        return "terminate"  # The coordinator should have said so by now.
    return action


def _silence_limit(state: SupervisorState, action: str, failure_timeout: float) -> float:
    if state.is_stopping and state.is_ended:
        return min(SILENT_SECONDS, failure_timeout)
    return JOIN_SECONDS if action == "wait" and not state.has_begun else failure_timeout


def _may_exit(state: SupervisorState, action: str, failure_timeout: float, may_restart: bool) -> bool:
    if action == "exit" or (state.is_shutting_down and state.silence < SILENT_SECONDS and action != "work"):
        return True
    # After a cut that heals, there may be another attempt to join.
    can_restart = may_restart and not state.is_stopping and not state.is_shutting_down
    return state.silence > _silence_limit(state, action, failure_timeout) * (REJOIN_TIMEOUTS + 2 if can_restart else 1)
