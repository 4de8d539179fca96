"""When the attempt after a failed one begins, and on which nodes. Nothing here does I/O."""

from __future__ import annotations

from dataclasses import replace

from clusterctl.node.run.coordinator import checkpoint_holders, membership
from clusterctl.node.run.coordinator.state import Attempt, State, furthest
from clusterctl.node.run.model.spec import PastAttempt
from clusterctl.node.run.model.status import WENT_ON_WITHOUT
from clusterctl.node.run.model.timing import CHECK_SECONDS, FENCE_SECONDS
from clusterctl.node.run.planning import worker_selection

# Where no checkpoints are watched, an attempt that worked this long is taken to have got somewhere.
PROGRESS_SECONDS = 600.0
_HISTORY = 20
_HOLDS = "it does not answer, and no node that does has its part of the safe checkpoint"


def has_progressed(state: State, now: float) -> bool:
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


def next_attempt(state: State, now: float) -> State:
    """Begins it, waits for it, or sets `not_restarted`."""
    settings, attempt = state.settings, state.attempt
    # The one rule that keeps two attempts apart: every old worker has ended, or has had to kill its ranks by now.
    fenced = state.silent_for(settings.failure_timeout + FENCE_SECONDS, now)
    backoff = worker_selection.backoff_seconds(state.attempts_without_progress)
    if not set(state.busy_workers) <= set(fenced) or (state.phase == "backoff" and now - state.since < backoff):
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
    until = state.waiting["until"] if state.waiting else now + settings.wait_for_nodes
    if workers := worker_selection.next_workers(attempt.workers, standby, fit, sizes):
        # Without them it would go back to an older checkpoint, or find none.
        if now < until and not has_trained and (holders := checkpoint_holders.missed(state)):
            return replace(state, phase="waiting", waiting={"nodes": dict.fromkeys(holders, _HOLDS), "until": until})
        return _begin_attempt(state, workers, now)
    if now < until and worker_selection.next_workers(attempt.workers, standby, usable, sizes):
        needed = {node: why for node, why in obstacles.items() if node in (*attempt.workers, *standby)}
        return replace(state, phase="waiting", waiting={"nodes": needed, "until": until})
    reason = f"it needs {min(settings.sizes)} nodes, and has {len(fit)} left"
    if has_trained:
        reason = "the steps that are left need the nodes that trained"
    return replace(state, not_restarted=reason)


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
        state.entering("joining", now),
        attempt=Attempt(old.number + 1, workers, state.term, after_done=old.after_done),
        earlier_after_done=old.after_done,
        verdict=None,
        history=_trimmed((*state.history, past)),
        earlier_cause=old.cause,
        drained={**dict.fromkeys(gone, WENT_ON_WITHOUT), **state.drained},
        lost={**dict.fromkeys(gone if state.voters else (), membership.mark_of(state)), **state.lost},
        waiting=None,
        furthest_step=furthest(state.furthest_step, old.furthest_step),
        longest_pause=(old.activity if old.activity and old.started_at is not None else state).longest_pause,
    )


def _trimmed(history: tuple[PastAttempt, ...]) -> tuple[PastAttempt, ...]:
    return (*(past for past in history[:-_HISTORY] if "changed" in past), *history[-_HISTORY:])
