"""Telling a hung run from a slow one, by its own history. Nothing here does I/O.

A beat is output, or a line that fits the job's pattern. Between beats, the processes are either busy or idle.
Neither proves anything: a healthy rank idles while it waits for a remote evaluation, and a GPU is busy while it waits
for a dead peer. So quiet only warns, until it has lasted for hours.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

# After this much quiet, the nodes are asked to look at their processes.
LISTEN_SECONDS = 3.0
STOPPED_SECONDS = 10.0
BEATS_TO_LEARN = 5
START_UP_SECONDS = 1800.0
# Each is the least, and the multiple of the longest pause so far.
_IDLE_WARNING, _IDLE_WARNING_AT_FIRST = (60.0, 3), (300.0, 3)
_BUSY_WARNING, _BUSY_WARNING_AT_FIRST = (300.0, 5), (START_UP_SECONDS, 5)
_IDLE_LIMIT = (3600.0, 10)
_BUSY_LIMIT = (6 * 3600.0, 10)


@dataclass(frozen=True)
class HangDetector:
    beat_at: float
    busy_at: float
    moved_at: float  # When data was last read or written, which a wait that only spins never does.
    beats: int = 0  # In this stage, at most one a second.
    longest_pause: float = 0.0  # For ranks, of the whole run.
    stopped_since: float | None = None
    has_warned: bool = False  # Of the present pause.


class Stall(NamedTuple):
    is_final: bool
    limit: float
    what: str


def beaten(hang_detector: HangDetector, now: float) -> HangDetector:
    if hang_detector.beats and int(now) == int(hang_detector.beat_at):
        return replace(hang_detector, beat_at=now, busy_at=now, moved_at=now)
    pause = now - hang_detector.beat_at if hang_detector.stopped_since is None else 0
    return HangDetector(now, now, now, hang_detector.beats + 1, max(hang_detector.longest_pause, pause))


def timed_stall(hang_detector: HangDetector, now: float, stall_timeout: float) -> Stall | None:
    """By the job's own limit."""
    quiet, idle = now - hang_detector.beat_at, now - hang_detector.busy_at
    is_starting_up = not hang_detector.beats and idle <= stall_timeout and quiet <= START_UP_SECONDS
    return None if quiet <= stall_timeout or is_starting_up else Stall(True, stall_timeout, "made no progress")


def learned_stall(
    hang_detector: HangDetector, now: float, can_restart: bool, patience: float = 0, counts_steps: bool = True
) -> Stall | None:
    """No limit is less than `patience`."""
    quiet, idle = now - hang_detector.beat_at, now - hang_detector.busy_at

    def limit(least: float, times: int) -> float:
        return max(least, times * hang_detector.longest_pause)

    has_learned = hang_detector.beats >= BEATS_TO_LEARN
    if idle > (seconds := max(limit(*_IDLE_LIMIT), patience)):
        return Stall(True, seconds, "was silent and idle")
    # A program that prints only as it starts may compute for days.
    if has_learned and counts_steps and now - hang_detector.moved_at > (seconds := max(limit(*_BUSY_LIMIT), patience)):
        return Stall(True, seconds, "made no progress and moved no data")
    if hang_detector.stopped_since is not None and now - hang_detector.stopped_since > STOPPED_SECONDS:
        # Whoever stopped it may mean to continue it, and without a restart that is the run's only way on.
        return Stall(can_restart, STOPPED_SECONDS, "had a stopped process, and made no progress,")
    if idle > (seconds := limit(*(_IDLE_WARNING if has_learned else _IDLE_WARNING_AT_FIRST))):
        return Stall(False, seconds, "was silent and idle")
    if quiet > (seconds := limit(*(_BUSY_WARNING if has_learned else _BUSY_WARNING_AT_FIRST))):
        return Stall(False, seconds, "made no progress")
    return None
