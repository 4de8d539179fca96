"""What the coordinator makes of its workers' signs of life. Nothing here does I/O."""

from __future__ import annotations

from dataclasses import replace

from clusterctl.node.run.coordinator.state import Attempt, State
from clusterctl.node.run.diagnosis import hang_detector
from clusterctl.node.run.diagnosis.hang_detector import HangDetector, Stall
from clusterctl.node.run.model.status import Liveness


def liveness_reports_of(state: State) -> dict[str, Liveness]:
    return {node: report["liveness"] for node, report in state.workers_reports.items() if report["liveness"]}


def with_liveness(state: State, earlier: Liveness | None, liveness: Liveness, now: float) -> Attempt:
    attempt = state.attempt
    felt = attempt.hang_detector or HangDetector(now, now, now, longest_pause=0 if state.step else state.longest_pause)
    if liveness["beats"] != (earlier["beats"] if earlier else 0):
        felt = hang_detector.beaten(felt, now)
    elif earlier and liveness["moves"] != earlier["moves"]:
        felt = replace(felt, busy_at=now, moved_at=now)
    elif earlier and liveness["stirs"] != earlier["stirs"]:
        felt = replace(felt, busy_at=now)
    # Ranks that print a loss only when it is NaN never show that it has recovered. Another node's do.
    is_finite = earlier and liveness["finite_losses"] != earlier["finite_losses"] and not liveness["is_nan"]
    has_recovered = bool(is_finite and any(each["is_nan"] for each in liveness_reports_of(state).values()))
    steps = [each for each in (attempt.furthest_step, liveness["step"]) if each is not None]
    return replace(
        attempt,
        hang_detector=felt,
        furthest_step=max(steps, default=None),
        recoveries=attempt.recoveries + has_recovered,
    )


def watched(state: State, now: float) -> tuple[Attempt, Stall | None]:
    attempt, timeout = state.attempt, state.rules.stall_timeout
    if not (felt := attempt.hang_detector) or not (liveness_reports := liveness_reports_of(state)):
        return replace(attempt, is_listening=False, alarm=None), None
    is_stopped = any(liveness["is_stopped"] for liveness in liveness_reports.values())
    felt = replace(felt, stopped_since=(felt.stopped_since or now) if is_stopped else None)
    # A silent node may be the one that prints. If it stays so, it is lost, and that is the cause.
    if set(state.silent) & set(attempt.workers):
        stall = None
    elif timeout and attempt.started_at is not None and not state.step:
        stall = hang_detector.timed_stall(felt, now, timeout)
    else:
        counts_steps = attempt.furthest_step is not None or state.rules.has_progress_pattern
        stall = hang_detector.learned_stall(
            felt, now, state.restarts_left > 0, timeout or 0, counts_steps and not state.step
        )
    if stall and stall.is_final and not is_stopped:
        felt = replace(felt, longest_pause=now - felt.beat_at)  # If we were wrong, the next attempt gets more patience.
    who = f"the step '{state.step}'" if state.step else "the run"
    return replace(
        attempt,
        hang_detector=replace(felt, has_warned=felt.has_warned or bool(stall and not stall.is_final)),
        is_listening=now - felt.beat_at > hang_detector.LISTEN_SECONDS or not felt.beats,
        alarm=stall and f"{who} {stall.what} for {stall.limit:.0f} s",
    ), stall
