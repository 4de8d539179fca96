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

import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple, Union

from clusterctl.node.run.checkpoints.ledger import advance
from clusterctl.node.run.checkpoints.upload import schedule
from clusterctl.node.run.coordinator import hang_detector, membership, takeover
from clusterctl.node.run.coordinator.state import Activity, Attempt, State
from clusterctl.node.run.diagnosis import outlier_rank, root_cause
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.spec import PastAttempt
from clusterctl.node.run.model.status import WENT_ON_WITHOUT, Liveness, NodeReport
from clusterctl.node.run.model.timing import (
    CHECK_SECONDS,
    ERROR_WAIT_SECONDS,
    FENCE_SECONDS,
    JOIN_SECONDS,
    PROBE_SECONDS,
    SILENT_SECONDS,
    isolation_limit,
)
from clusterctl.node.run.planning import worker_selection

# Where no checkpoints are watched, an attempt that worked this long is taken to have got somewhere.
PROGRESS_SECONDS = 600.0
_HISTORY = 20


class Heartbeat(NamedTuple):
    node: str
    report: NodeReport
    echo: float = math.inf  # When we sent the newest reply that the node has had.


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
    new = _with_heartbeat(state, event, now) if isinstance(event, Heartbeat) else state
    if new.phase != "over":
        new = replace(new, silent=_silent_for(new, SILENT_SECONDS, now))
        # Not with each heartbeat, since every change goes to every node.
        if isinstance(event, Tick) and new.ports and new.phase not in ("taking_over", "concluding"):
            new = membership.with_ports(membership.updated(new, now) if new.voters else new)
        if new.attempt.started_at is None and new.all_workers("all_started"):
            new = _with_attempt(replace(new, started_at=new.started_at or now), started_at=now)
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
    away = _silent_for(state, state.settings.failure_timeout, now) if state.verdict == "succeeded" else state.silent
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


def _with_attempt(state: State, **changes: Any) -> State:
    return replace(state, attempt=replace(state.attempt, **changes))


def _with_heartbeat(state: State, heartbeat: Heartbeat, now: float) -> State:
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
        state = _with_attempt(state, failures={**state.attempt.failures, node: report["failures"][0]})
    if report["checkpoints"] and report["checkpoints"] != (before and before["checkpoints"]):
        checkpoints = [each["checkpoints"] for each in state.workers_reports.values() if each["checkpoints"]]
        if len(checkpoints) == len(state.attempt.workers) and checkpoints[0]["attempt"] == state.attempt.number:
            state = _with_attempt(state, ledger=advance(state.attempt.ledger, checkpoints))
    if liveness := report["liveness"]:
        state = _with_liveness(state, before["liveness"] if before else None, liveness, now)
    return state


def _with_liveness(state: State, earlier: Liveness | None, liveness: Liveness, now: float) -> State:
    attempt = state.attempt
    activity = attempt.activity or Activity(now, now, now, longest_pause=0 if state.step else state.longest_pause)
    # Ranks that print a loss only when it is NaN never show that it has recovered. Another node's do.
    is_finite = earlier and liveness["finite_losses"] != earlier["finite_losses"] and not liveness["is_nan"]
    has_recovered = bool(is_finite and any(each["is_nan"] for each in state.liveness.values()))
    return _with_attempt(
        state,
        activity=hang_detector.observe(activity, earlier, liveness, now),
        furthest_step=_furthest(attempt.furthest_step, liveness["step"]),
        recoveries=attempt.recoveries + has_recovered,
    )


def _furthest(*steps: int | None) -> int | None:
    return max((each for each in steps if each is not None), default=None)


def _silent_for(state: State, seconds: float, now: float) -> tuple[str, ...]:
    return tuple(node for node, last_seen in state.last_seen.items() if now - last_seen > seconds)


def _enter(state: State, phase: str, now: float) -> State:
    return replace(state, phase=phase, since=now)


def _fail(state: State, now: float, *more: Cause) -> State:
    cause = root_cause.likeliest([*state.attempt.failures.values(), *more])
    return replace(_enter(_with_attempt(state, cause=cause), "ending", now), verdict="failed")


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
            return _enter(_with_attempt(stopping, cause=None), "ending", now)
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
        return _with_attempt(_enter(membership.with_ports(state), "working", now), master_port=port)
    if not is_launch and (lost := _lost(state, _silent_for(state, state.settings.failure_timeout, now))):
        return _fail(state, now, *lost)
    if absent and now - state.since > JOIN_SECONDS:
        message = f"did not reach the coordinator within {JOIN_SECONDS:g} s"
        return _fail(state, now, causes.cause("not_joined", absent[0], message))
    return state


def _working(state: State, now: float) -> State:
    if state.all_workers("all_succeeded"):
        return replace(_enter(state, "ending", now), verdict="succeeded")
    if state.attempt.failures:
        return _enter(state, "collecting_errors", now)
    if lost := _lost(state, _silent_for(state, state.settings.failure_timeout, now)):
        return _fail(state, now, *lost)
    slowest = min(state.workers_reports.values(), key=lambda report: report["stages_done"], default=None)
    if slowest and slowest["stages_done"] > state.attempt.stage:
        state = _with_attempt(state, stage=slowest["stages_done"], activity=None, after_done=slowest["after_done"])
    attempt, stall = hang_detector.judge(state, now)
    state = replace(state, attempt=attempt)
    if not stall or not stall.is_final:
        return state
    if not state.step and attempt.started_at is not None:
        return _enter(state, "suspending", now)
    return _fail(state, now, causes.cause("hang", next(iter(state.liveness)), attempt.alarm or ""))


def _lost(state: State, silent: tuple[str, ...]) -> list[Cause]:
    """A node whose ranks have all finished is not missed."""
    workers = (node for node in state.attempt.workers if node in silent)
    unfinished = (node for node in workers if not state.reported(node, "all_succeeded"))
    own = state.settings.coordinator
    is_alone = set(silent) == set(state.settings.members) - {own}
    doubt = [f"{own} hears no other node, so its own link may be the one at fault"] if is_alone else []
    lost = (causes.cause("node_lost", node, "its supervisor stopped answering") for node in unfinished)
    return [{**each, "evidence": doubt} for each in lost]


def _taking_over(state: State, now: float) -> State:
    if not takeover.is_complete(state, now) or not membership.is_committed(state):
        return state
    if any(node not in state.silent for node in _busy_workers(state)):
        return state
    if state.verdict:
        return _finish(state, now)
    state = replace(membership.updated(state, now), grace=state.settings.stop_grace)
    if state.attempt.cause:
        return _fail(_with_attempt(state, is_reported=True), now, state.attempt.cause)
    if state.all_workers("all_succeeded"):
        return replace(_enter(state, "ending", now), verdict="succeeded")
    return _fail(state, now, takeover.cause_of(state))


def _collecting_errors(state: State, now: float) -> State:
    wait = ERROR_WAIT_SECONDS if state.all_workers("has_evidence") else 2 * ERROR_WAIT_SECONDS
    return _fail(state, now) if now - state.since >= wait else state


def _suspending(state: State, now: float) -> State:
    """All ranks stand still before any gives its stack, which ends it and would disturb the others."""
    is_ready = state.all_workers("is_suspended") or now - state.since > SILENT_SECONDS
    return _enter(state, "dumping_stacks", now) if is_ready else state


def _dumping_stacks(state: State, now: float) -> State:
    groups = {node: each["stacks"] for node, each in state.workers_reports.items() if each["stacks"] is not None}
    is_complete = len(groups) == len(state.attempt.workers) and state.all_workers("has_evidence")
    if not is_complete and now - state.since <= PROBE_SECONDS:
        return state
    return _fail(state, now, outlier_rank.hang_cause(groups, state.attempt.alarm or "the run hung"))


def _busy_workers(state: State) -> list[str]:
    """The workers that may still have processes of this attempt."""
    workers = (node for node in state.attempt.workers if node in state.reports)
    return [node for node in workers if state.reported(node, "phase") != "ended"]


def _ending(state: State, now: float) -> State:
    if any(node not in state.silent for node in _busy_workers(state)):
        return state
    attempt = state.attempt
    if not attempt.cause:
        return _finish(state, now)
    cause = functools.reduce(root_cause.merged, _lost(state, state.silent), attempt.cause)
    ranks, first = {}, 0
    for node in attempt.workers:
        ranks[node] = list(range(first, first := first + state.settings.procs[node]))
    cause = root_cause.concluded(cause, ranks)
    reports, faults = state.workers_reports, (*attempt.failures.values(), cause)
    drained = {node: "processes there survive SIGKILL" for node, report in reports.items() if report["survivors"]}
    drained.update({each["node"] or "": root_cause.drain_reason(each) for each in faults if each["faults_node"]})
    state = _with_attempt(replace(state, drained={**drained, **state.drained}), cause=cause)
    has_never_joined = cause["kind"] == "not_joined" and attempt.number == state.settings.first_attempt
    if has_never_joined or not state.settings.restarts:
        return _finish(state, now)
    has_progressed = _has_progressed(state, now)
    if reason := worker_selection.reason_to_give_up(cause, state.restarts_left, state.earlier_cause, has_progressed):
        return _finish(replace(state, not_restarted=reason), now)
    count = 1 if has_progressed else state.attempts_without_progress + 1
    return replace(_enter(state, "backoff", now), attempts_without_progress=count)


def _has_progressed(state: State, now: float) -> bool:
    attempt = state.attempt
    if attempt.after_done is not None:
        return attempt.after_done != state.earlier_after_done
    if attempt.ledger["newest"]:
        return True
    if attempt.furthest_step is not None:
        if state.furthest_step is None or attempt.furthest_step > state.furthest_step:
            return True
        # Alone, the numbers cannot show that there was none: they may start again in each epoch, or be the epoch.
        if any(report["checkpoints"] for report in state.workers_reports.values()):
            return False
    worked_until = attempt.activity.busy_at if attempt.activity else now
    return attempt.started_at is not None and worked_until - attempt.started_at > PROGRESS_SECONDS


def _finish(state: State, now: float) -> State:
    return _enter(state, "concluding", now) if state.voters else _concluding(state, now)


def _concluding(state: State, now: float) -> State:
    if not membership.is_committed(state):
        return state
    return replace(_enter(state, "over", now), ended_at=now, silent=tuple(_busy_workers(state)))


def _backoff(state: State, now: float) -> State:
    """The one rule that keeps two attempts apart: every old worker has ended, or has had to kill its ranks by now."""
    settings, attempt = state.settings, state.attempt
    fenced = _silent_for(state, settings.failure_timeout + FENCE_SECONDS, now)
    backoff = worker_selection.backoff_seconds(state.attempts_without_progress)
    if not set(_busy_workers(state)) <= set(fenced) or (state.phase == "backoff" and now - state.since < backoff):
        return state
    may_return = (None, WENT_ON_WITHOUT) if state.voters else (None,)
    usable = [node for node in settings.procs if state.drained.get(node) in may_return]
    obstacles = {node: obstacle for node in usable if (obstacle := state.obstacle_on(node))}
    fit = set(usable) - set(obstacles)
    # A worker that is back has its part of the checkpoint, and keeps the run at its size.
    if any(state.is_being_checked(node) and now - state.back_at[node] < CHECK_SECONDS for node in attempt.workers):
        return state
    # The steps after the ranks work on what those left, so no other node can take a part in them.
    has_trained = attempt.after_done is not None
    standby, sizes = ((), (len(attempt.workers),)) if has_trained else (tuple(settings.procs), settings.sizes)
    if workers := worker_selection.next_workers(attempt.workers, standby, fit, sizes):
        return _begin_attempt(state, workers, now)
    until = state.waiting["until"] if state.waiting else now + settings.wait_for_nodes
    if now < until and worker_selection.next_workers(attempt.workers, standby, usable, sizes):
        needed = {node: why for node, why in obstacles.items() if node in (*attempt.workers, *standby)}
        return replace(state, phase="waiting", waiting={"nodes": needed, "until": until})
    reason = f"it needs {min(settings.sizes)} nodes, and has {len(fit)} left"
    if has_trained:
        reason = "the steps that are left need the nodes that trained"
    return _finish(replace(state, not_restarted=reason), now)


def _begin_attempt(state: State, workers: tuple[str, ...], now: float) -> State:
    old = state.attempt
    assert old.cause
    past: PastAttempt = {
        "attempt": old.number,
        "workers": list(old.workers) if workers != old.workers else None,
        "kind": old.cause["kind"],
        "node": old.cause["node"],
        "message": old.cause["message"],
    }
    gone = [node for node in old.workers if state.obstacle_on(node)]
    return replace(
        _enter(state, "joining", now),
        attempt=Attempt(old.number + 1, workers, state.term, after_done=old.after_done),
        earlier_after_done=old.after_done,
        verdict=None,
        history=_trimmed((*state.history, past)),
        earlier_cause=old.cause,
        drained={**dict.fromkeys(gone, WENT_ON_WITHOUT), **state.drained},
        lost={**dict.fromkeys(gone if state.voters else (), membership.mark_of(state)), **state.lost},
        waiting=None,
        furthest_step=_furthest(state.furthest_step, old.furthest_step),
        longest_pause=(old.activity if old.activity and old.started_at is not None else state).longest_pause,
    )


def _trimmed(history: tuple[PastAttempt, ...]) -> tuple[PastAttempt, ...]:
    return (*(past for past in history[:-_HISTORY] if "changed" in past), *history[-_HISTORY:])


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
