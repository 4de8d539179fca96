"""The coordinator's rules, as a pure state machine: `step(state, event, now) -> (state, actions)`.

joining -> working -> ending -> over
working -> collecting_errors -> ending               a rank or a step has failed
working -> suspending -> dumping_stacks -> ending    the ranks hang, as hang_detector judges
ending -> backoff -> joining                         there will be another attempt
backoff -> waiting -> joining                        once enough nodes are back
taking_over -> ending                                where an elected coordinator begins
any -> deposed                                       it has lost touch with more than half of the voters

With failover, `concluding` comes before `over`, so that no successor can come to another verdict.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple, Union

from clusterctl.node.run.checkpoints.upload import schedule
from clusterctl.node.run.coordinator import checkpoint_holders, hang_detector, lost_nodes, membership, retries, takeover
from clusterctl.node.run.coordinator.heartbeats import Heartbeat, with_heartbeat
from clusterctl.node.run.coordinator.state import State
from clusterctl.node.run.diagnosis import outlier_rank, root_cause
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.timing import (
    ERROR_WAIT_SECONDS,
    JOIN_SECONDS,
    PROBE_SECONDS,
    SILENT_SECONDS,
    isolation_limit,
)
from clusterctl.node.run.planning import worker_selection


class Tick(NamedTuple):
    pass


class Record(NamedTuple):
    """Write this down before telling anyone."""

    phase: str


class SendNotice(NamedTuple):
    """Tell the user of a stall, a failure, a wait for nodes, a restart or the finish."""

    event: str


Event = Union[Heartbeat, Tick]
Action = Union[Record, SendNotice]


def step(state: State, event: Event, now: float) -> tuple[State, list[Action]]:
    if _is_deposed(state, now):
        return replace(state, phase="deposed"), []
    new = lost_nodes.noting_isolation(state, now)
    new = with_heartbeat(new, event, now) if isinstance(event, Heartbeat) else new
    if new.phase != "over":
        new = replace(new, silent=new.silent_for(SILENT_SECONDS, now))
        # Not with each heartbeat, since every change goes to every node.
        if isinstance(event, Tick) and new.ports and new.phase not in ("taking_over", "concluding"):
            new = membership.with_ports(membership.updated(new, now) if new.voters else new)
        if new.attempt.started_at is None and new.all_workers("all_started"):
            new = replace(new, started_at=new.started_at or now).with_attempt(started_at=now)
            new = checkpoint_holders.noting_restore(new)
        decided = _stop_if_asked(new, now) or _RULES[new.phase](new, now)
        new = new if _awaits_upload(new, decided, now) else decided
        new = membership.numbered(replace(new, deadline=_deadline(new)))
    if new.phase == state.phase:
        return new, [SendNotice("stall")] if _has_warned(new) and not _has_warned(state) else []
    events = {
        "failure": state.phase == "ending" and new.attempt.cause is not None and not new.attempt.is_reported,
        "waiting": new.phase == "waiting",
        "restart": new.phase == "joining",
        "finish": new.phase == "over",
    }
    return new, [Record(new.phase), *(SendNotice(event) for event, has_happened in events.items() if has_happened)]


def _is_deposed(state: State, now: float) -> bool:
    if state.phase in ("over", "deposed"):
        return state.phase == "deposed"
    # The voters answer, and cannot write.
    is_stuck = state.phase in ("taking_over", "joining", "concluding") and now - state.since > 2 * JOIN_SECONDS
    return now > membership.quorum_deadline(state) or (is_stuck and not membership.is_committed(state))


def _awaits_upload(state: State, decided: State, now: float) -> bool:
    """Where no later attempt would upload the last checkpoint, this one ends only once it has."""
    is_last = decided.phase in ("concluding", "over") or state.attempt.after_done is not None
    if state.phase != "ending" or decided.phase == "ending" or not is_last:
        return False
    away = state.silent_for(state.settings.failure_timeout, now) if state.verdict == "succeeded" else state.silent
    reports = (None if node in away else state.report_of(node) for node in state.attempt.workers)
    checkpoints = [each["checkpoints"] if each and not each["is_shutting_down"] else None for each in reports]
    return schedule.is_awaited(state.attempt.ledger, checkpoints, state.attempt.number)


def _has_warned(state: State) -> bool:
    return bool(state.attempt.activity and state.attempt.activity.has_warned)


def _deadline(state: State) -> float:
    """Whoever has stopped one unfinished worker can work out from this when the rest of the attempt must be gone."""
    settings = state.settings
    unfinished = (node for node in state.attempt.workers if not state.reported(node, "all_succeeded"))
    oldest = min((state.echoes[node] for node in unfinished if node in state.echoes), default=math.inf)
    deadline = oldest + isolation_limit(settings.failure_timeout, settings.stop_grace)
    deadline = min(deadline, membership.quorum_deadline(state))
    if state.phase != "over":
        return deadline
    # A node that returns after the verdict gets no longer than it would have had in its absence.
    return min(deadline, max((state.last_seen[node] + settings.failure_timeout for node in state.silent), default=0))


def _fail(state: State, now: float, *more: Cause) -> State:
    cause = root_cause.likeliest([*state.attempt.failures.values(), *more])
    return replace(state.with_attempt(cause=cause).entering("ending", now), verdict="failed")


def _stop_if_asked(state: State, now: float) -> State | None:
    """A stop outranks a failure: it reaches the nodes one by one, so a failure that it causes can arrive before it."""
    if state.phase in ("taking_over", "ending", "concluding"):
        return None
    if state.phase == "working" and state.all_workers("all_succeeded"):
        return None
    for report in state.reports.values():
        if report["stop_grace"] is not None:
            earlier = state.attempt.cause or state.earlier_cause
            stopping = replace(
                state, grace=report["stop_grace"], verdict="stopped", earlier_cause=earlier, waiting=None
            )
            return stopping.with_attempt(cause=None).entering("ending", now)
    return None


def _joining(state: State, now: float) -> State:
    if state.attempt.failures:
        return _fail(state, now)
    # At the launch even a spare must join, while the user is there to see that it cannot.
    is_launch = state.attempt.number == state.settings.first_attempt
    expected = state.settings.members if is_launch else state.attempt.workers
    if not (absent := [node for node in expected if not state.report_of(node)]) and membership.is_committed(state):
        if state.settings.has_failover and not state.voters:
            state = replace(state, voters=(tuple(state.settings.procs),))
        port = state.reports[state.attempt.workers[0]]["master_port"]
        return membership.with_ports(state).entering("working", now).with_attempt(master_port=port)
    if not is_launch and (lost := _timed_out(state, now)):
        return _fail(state, now, *lost)
    if absent and now - state.since > JOIN_SECONDS:
        message = f"did not reach the coordinator within {JOIN_SECONDS:g} s"
        return _fail(state, now, causes.cause("not_joined", absent[0], message))
    return state


def _working(state: State, now: float) -> State:
    if state.all_workers("all_succeeded"):
        return replace(state.entering("ending", now), verdict="succeeded")
    if state.attempt.failures:
        return state.entering("collecting_errors", now)
    if lost := _timed_out(state, now):
        return _fail(state, now, *lost)
    slowest = min(state.workers_reports.values(), key=lambda report: report["stages_done"], default=None)
    if slowest and slowest["stages_done"] > state.attempt.stage:
        state = state.with_attempt(stage=slowest["stages_done"], activity=None, after_done=slowest["after_done"])
    attempt, stall = hang_detector.judge(state, now)
    state = replace(state, attempt=attempt)
    if not stall or not stall.is_final:
        return state
    if not state.step and attempt.started_at is not None:
        return state.entering("suspending", now)
    return _fail(state, now, causes.cause("hang", next(iter(state.liveness)), attempt.alarm or ""))


def _timed_out(state: State, now: float) -> list[Cause]:
    return lost_nodes.of_silence(state, state.silent_for(state.settings.failure_timeout, now), now)


def _taking_over(state: State, now: float) -> State:
    if not takeover.is_complete(state, now) or not membership.is_committed(state):
        return state
    if any(node not in state.silent for node in state.busy_workers):
        return state
    if state.verdict:
        return state.entering("ending", now) if state.verdict == "succeeded" else _finish(state, now)
    state = replace(membership.updated(state, now), grace=state.settings.stop_grace)
    if state.attempt.cause:
        return _fail(state.with_attempt(is_reported=True), now, state.attempt.cause)
    if state.all_workers("all_succeeded"):
        return replace(state.entering("ending", now), verdict="succeeded")
    return _fail(state, now, takeover.cause_of(state))


def _collecting_errors(state: State, now: float) -> State:
    wait = ERROR_WAIT_SECONDS if state.all_workers("has_evidence") else 2 * ERROR_WAIT_SECONDS
    return _fail(state, now) if now - state.since >= wait else state


def _suspending(state: State, now: float) -> State:
    """All ranks stand still before any gives its stack, which ends it and would disturb the others."""
    is_ready = state.all_workers("is_suspended") or now - state.since > SILENT_SECONDS
    return state.entering("dumping_stacks", now) if is_ready else state


def _dumping_stacks(state: State, now: float) -> State:
    groups = {node: each["stacks"] for node, each in state.workers_reports.items() if each["stacks"] is not None}
    is_complete = len(groups) == len(state.attempt.workers) and state.all_workers("has_evidence")
    if not is_complete and now - state.since <= PROBE_SECONDS:
        return state
    return _fail(state, now, outlier_rank.hang_cause(groups, state.attempt.alarm or "the run hung"))


def _ending(state: State, now: float) -> State:
    if any(node not in state.silent for node in state.busy_workers):
        return state
    attempt = state.attempt
    if not attempt.cause:
        return _finish(state, now)
    cause = lost_nodes.final_cause(state, attempt.cause, now)
    ranks, first = {}, 0
    for node in attempt.workers:
        ranks[node] = list(range(first, first := first + state.settings.procs[node]))
    cause = root_cause.concluded(cause, ranks)
    reports, faults = state.workers_reports, (*attempt.failures.values(), cause)
    drained = {node: "processes there survive SIGKILL" for node, report in reports.items() if report["survivors"]}
    drained.update({each["node"] or "": root_cause.drain_reason(each) for each in faults if each["faults_node"]})
    state = replace(state, drained={**drained, **state.drained}).with_attempt(cause=cause)
    has_never_joined = cause["kind"] == "not_joined" and attempt.number == state.settings.first_attempt
    if has_never_joined or not state.settings.restarts:
        return _finish(state, now)
    has_progressed = retries.has_progressed(state, now)
    if reason := worker_selection.reason_to_give_up(cause, state.restarts_left, state.earlier_cause, has_progressed):
        return _finish(replace(state, not_restarted=reason), now)
    count = 1 if has_progressed else state.attempts_without_progress + 1
    return replace(state.entering("backoff", now), attempts_without_progress=count)


def _finish(state: State, now: float) -> State:
    return state.entering("concluding", now) if state.voters else _concluding(state, now)


def _concluding(state: State, now: float) -> State:
    if not membership.is_committed(state):
        return state
    return replace(state.entering("over", now), ended_at=now, silent=tuple(state.busy_workers))


def _backoff(state: State, now: float) -> State:
    new = retries.next_attempt(state, now)
    return _finish(new, now) if new.not_restarted else new


_RULES = {
    "joining": _joining,
    "working": _working,
    "collecting_errors": _collecting_errors,
    "suspending": _suspending,
    "dumping_stacks": _dumping_stacks,
    "ending": _ending,
    "backoff": _backoff,
    "waiting": _backoff,
    "taking_over": _taking_over,
    "concluding": _concluding,
}
