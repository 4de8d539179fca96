"""Judges whether an attempt hangs or is only slow, by its own history. Nothing here does I/O.

Progress is any output, or a line that fits the job's pattern. In between, the processes are either busy or idle.
Neither proves anything: a healthy rank idles while it waits for a remote evaluation, and a GPU is busy while it waits
for a dead peer. So quiet only warns, until it has lasted for hours.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from clusterctl.node.run.coordinator.state import Activity, Attempt, State
from clusterctl.node.run.model.status import Liveness

# After this much quiet, the nodes are asked to sample their processes.
SAMPLE_AFTER_SECONDS = 3.0
STOPPED_SECONDS = 10.0
SECONDS_TO_LEARN = 5
START_UP_SECONDS = 1800.0
# Each is the least, and the multiple of the longest pause so far.
_IDLE_WARNING, _IDLE_WARNING_AT_FIRST = (60.0, 3), (300.0, 3)
_BUSY_WARNING, _BUSY_WARNING_AT_FIRST = (300.0, 5), (START_UP_SECONDS, 5)
_IDLE_LIMIT = (3600.0, 10)
_BUSY_LIMIT = (6 * 3600.0, 10)


class Stall(NamedTuple):
    is_final: bool
    limit: float
    what: str


def judge(state: State, now: float) -> tuple[Attempt, Stall | None]:
    """A stall that is not final is only a warning."""
    attempt, timeout = state.attempt, state.settings.stall_timeout
    if not (activity := attempt.activity) or not (liveness := state.liveness):
        return replace(attempt, samples_processes=False, alarm=None), None
    is_stopped = any(each["is_stopped"] for each in liveness.values())
    activity = replace(activity, stopped_since=(activity.stopped_since or now) if is_stopped else None)
    # A silent node may be the one that prints. If it stays so, it is lost, and that is the cause.
    if set(state.silent) & set(attempt.workers):
        stall = None
    elif timeout and attempt.started_at is not None and not state.step:
        stall = timed_stall(activity, now, timeout)
    else:
        counts_steps = attempt.furthest_step is not None or state.settings.has_progress_pattern
        stall = learned_stall(activity, now, state.restarts_left > 0, timeout or 0, counts_steps and not state.step)
    quiet = now - activity.progress_at
    if stall and not stall.is_final:
        activity = replace(activity, has_warned=True)
    elif stall and not is_stopped:
        activity = replace(activity, longest_pause=quiet)  # If we were wrong, the next attempt gets longer limits.
    who = f"the step '{state.step}'" if state.step else "the run"
    alarm = stall and f"{who} {stall.what} for {stall.limit:.0f} s"
    should_sample = quiet > SAMPLE_AFTER_SECONDS or not activity.progress_seconds
    return replace(attempt, activity=activity, samples_processes=should_sample, alarm=alarm), stall


def observe(activity: Activity, earlier: Liveness | None, liveness: Liveness, now: float) -> Activity:
    """Takes in what has changed between two reports of one node."""
    if liveness["progress_count"] != (earlier["progress_count"] if earlier else 0):
        return progressed(activity, now)
    if earlier and liveness["io_count"] != earlier["io_count"]:
        return replace(activity, busy_at=now, io_at=now)
    is_busy = earlier and liveness["activity_count"] != earlier["activity_count"]
    return replace(activity, busy_at=now) if is_busy else activity


def progressed(activity: Activity, now: float) -> Activity:
    if activity.progress_seconds and int(now) == int(activity.progress_at):
        return replace(activity, progress_at=now, busy_at=now, io_at=now)
    pause = now - activity.progress_at if activity.stopped_since is None else 0
    return Activity(now, now, now, activity.progress_seconds + 1, max(activity.longest_pause, pause))


def timed_stall(activity: Activity, now: float, stall_timeout: float) -> Stall | None:
    """By the job's own limit."""
    quiet, idle = now - activity.progress_at, now - activity.busy_at
    is_starting_up = not activity.progress_seconds and idle <= stall_timeout and quiet <= START_UP_SECONDS
    return None if quiet <= stall_timeout or is_starting_up else Stall(True, stall_timeout, "made no progress")


def learned_stall(
    activity: Activity, now: float, can_restart: bool, min_limit: float = 0, counts_steps: bool = True
) -> Stall | None:
    """No limit is less than `min_limit`."""
    quiet, idle = now - activity.progress_at, now - activity.busy_at

    def limit(least: float, times: int) -> float:
        return max(least, times * activity.longest_pause)

    has_learned = activity.progress_seconds >= SECONDS_TO_LEARN
    if idle > (seconds := max(limit(*_IDLE_LIMIT), min_limit)):
        return Stall(True, seconds, "was silent and idle")
    # A program that prints only as it starts may compute for days.
    if has_learned and counts_steps and now - activity.io_at > (seconds := max(limit(*_BUSY_LIMIT), min_limit)):
        return Stall(True, seconds, "made no progress and moved no data")
    if activity.stopped_since is not None and now - activity.stopped_since > STOPPED_SECONDS:
        # Whoever stopped it may mean to continue it, and without a restart that is the run's only way on.
        return Stall(can_restart, STOPPED_SECONDS, "had a stopped process, and made no progress,")
    if idle > (seconds := limit(*(_IDLE_WARNING if has_learned else _IDLE_WARNING_AT_FIRST))):
        return Stall(False, seconds, "was silent and idle")
    if quiet > (seconds := limit(*(_BUSY_WARNING if has_learned else _BUSY_WARNING_AT_FIRST))):
        return Stall(False, seconds, "made no progress")
    return None
