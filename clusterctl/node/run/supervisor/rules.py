"""A supervisor's rules: what to do next, given its orders and their age. Nothing here does I/O."""

from __future__ import annotations

from typing import NamedTuple

from clusterctl.node.run.model.status import DesiredState
from clusterctl.node.run.model.timing import JOIN_SECONDS, LAST_WORDS_SECONDS, REJOIN_TIMEOUTS, SILENT_SECONDS


class SupervisorState(NamedTuple):
    attempt: int
    has_begun: bool
    is_ended: bool
    silence: float  # Since the newest acknowledged report was sent.
    failed_for: float | None = None
    is_stopping: bool = False
    is_retiring: bool = False
    is_overdue: bool = False  # The time to live that came with the newest reply is up.


def next_move(own: SupervisorState, orders: DesiredState | None, failure_timeout: float, restarts: int) -> str:
    """One of leave, fence, stop, kill, turn, halt, and the orders' own wait, work, freeze and probe."""
    action = orders["action"] if orders else "wait"
    if own.is_ended and _may_leave(own, orders, failure_timeout, restarts):
        return "leave"
    if action != "leave" and own.silence > _patience(own, action, failure_timeout):
        # The coordinator may take us for dead from now on, so nothing here may go on writing.
        return "fence"
    if own.is_overdue and not own.is_ended and (own.has_begun or action != "wait"):
        return "kill"
    if own.is_stopping:
        return "stop"
    if orders and orders["run"]["attempt"] > own.attempt:
        return "turn" if own.is_ended else "kill"
    if action in ("halt", "leave"):
        return "halt"
    if own.failed_for is not None and own.failed_for > 3 * LAST_WORDS_SECONDS and action in ("wait", "work"):
        return "halt"  # The coordinator should have said so by now.
    return action


def _patience(own: SupervisorState, action: str, failure_timeout: float) -> float:
    if own.is_stopping and own.is_ended:
        return min(SILENT_SECONDS, failure_timeout)
    return JOIN_SECONDS if action == "wait" and not own.has_begun else failure_timeout


def _may_leave(own: SupervisorState, orders: DesiredState | None, failure_timeout: float, restarts: int) -> bool:
    action = orders["action"] if orders else "wait"
    if action == "leave" or (own.is_retiring and own.silence < SILENT_SECONDS and action != "work"):
        return True
    # After a cut that heals, there may be another attempt to join.
    can_restart = restarts and orders and not own.is_stopping and not own.is_retiring
    return own.silence > _patience(own, action, failure_timeout) * (REJOIN_TIMEOUTS + 2 if can_restart else 1)
