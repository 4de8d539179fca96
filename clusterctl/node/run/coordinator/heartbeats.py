"""What a supervisor's heartbeat adds to the coordinator's state. Nothing here does I/O."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from clusterctl.node.run.checkpoints.ledger import advance
from clusterctl.node.run.coordinator import checkpoint_holders, hang_detector, lost_nodes
from clusterctl.node.run.coordinator.state import Activity, State, furthest
from clusterctl.node.run.model.status import Liveness, NodeReport


class Heartbeat(NamedTuple):
    node: str
    report: NodeReport
    echo: float = math.inf  # When we sent the newest reply that the node has had.


def with_heartbeat(state: State, heartbeat: Heartbeat, now: float) -> State:
    node, report, echo = heartbeat
    if node not in state.settings.members:
        return state
    before = state.report_of(node)
    if (
        node in state.silent
        or node not in state.reports
        or (report["is_checking"] and not state.is_being_checked(node))
    ):
        state = replace(state, back_at={**state.back_at, node: now})
    last_seen, echoes = {**state.last_seen, node: now}, {**state.echoes, node: min(echo, now)}
    state = replace(state, reports={**state.reports, node: report}, last_seen=last_seen, echoes=echoes)
    if not state.report_of(node) or state.phase in ("taking_over", "concluding", "over"):
        return state
    if state.phase == "joining" and not before:
        state = replace(state, since=now)  # A large launch is slow, not stuck, while nodes keep joining.
    if node not in state.attempt.workers:
        return state
    # Once termination is ordered, ranks fail because we are stopping their peers.
    if report["failures"] and state.phase not in ("ending", "backoff", "waiting"):
        failure = lost_nodes.attributed(state, report["failures"][0], now)
        state = state.with_attempt(failures={**state.attempt.failures, node: failure})
    if (own := report["checkpoints"]) and own["attempt"] == state.attempt.number:
        # A new coordinator has no ledger yet, and the reports of ranks that have ended do not change.
        is_news = own != (before and before["checkpoints"]) or state.attempt.ledger["attempt"] != own["attempt"]
        state = _with_checkpoints(state) if is_news else state
    if liveness := report["liveness"]:
        state = _with_liveness(state, before["liveness"] if before else None, liveness, now)
    return state


def _with_checkpoints(state: State) -> State:
    reports = [each["checkpoints"] for each in state.workers_reports.values() if each["checkpoints"]]
    if len(reports) < len(state.attempt.workers):
        return state
    state = state.with_attempt(ledger=advance(state.attempt.ledger, reports))
    return state if reports[0]["is_shared"] else checkpoint_holders.noting_safe(state)


def _with_liveness(state: State, earlier: Liveness | None, liveness: Liveness, now: float) -> State:
    attempt = state.attempt
    activity = attempt.activity or Activity(now, now, now, longest_pause=0 if state.step else state.longest_pause)
    # Ranks that print a loss only when it is NaN never show that it has recovered. Another node's do.
    is_finite = earlier and liveness["finite_losses"] != earlier["finite_losses"] and not liveness["is_nan"]
    has_recovered = bool(is_finite and any(each["is_nan"] for each in state.liveness.values()))
    return state.with_attempt(
        activity=hang_detector.observe(activity, earlier, liveness, now),
        furthest_step=furthest(attempt.furthest_step, liveness["step"]),
        recoveries=attempt.recoveries + has_recovered,
    )
