"""Telling a loss that stays NaN from an fp16 overflow, by the lines that ranks print. Nothing here does I/O."""

from __future__ import annotations

import math
from typing import NamedTuple, Pattern

from clusterctl.node.run.logs.logfile import Stream
from clusterctl.node.run.logs.progress_lines import COLOUR, MAX_LINE_BYTES, STEP, bar_in, unwrapped
from clusterctl.node.run.metrics.loss_lines import Reading, position_in, read_loss

# Ranks that all report one step must not pass for a streak.
LEAST_SECONDS = 10.0
# How many reports in a row make a NaN run: while the ranks run, and once they have ended. A bar shows one figure for
# many redraws, a loss scale takes some twenty overflows to settle, and some losses really are 0 at first.
_REPORTS = {"line": (10, 2), "bar": (120, 10), "gradient": (50, 30), "zero": (50, 2)}


class Streak(NamedTuple):
    kind: str
    label: str
    first_line: str
    since: float
    until: float
    reports: int = 0
    position: object = None


class NanWatch:
    """Of one node's ranks. A finite loss from any of them ends every streak."""

    def __init__(self, pattern: Pattern[str] | None) -> None:
        self.finite_losses = 0
        self.first: tuple[Stream, str] | None = None  # The first NaN loss of any kind.
        self.harmless_nan: str | None = None  # A NaN that says nothing of the training, as in an evaluation.
        self.streaks: dict[Stream, Streak] = {}  # Replaced whole, since another thread reads it.
        self._pattern = pattern
        self._labels: set[str] = set()  # Those that have had a finite figure other than 0.
        self._has_main = False

    def feed(self, stream: Stream, data: bytes, now: float) -> None:
        """`data` is whole lines, or else the present state of a bar."""
        if not self._pattern and b"oss" not in data and b"per iteration" not in data:
            return
        lines = unwrapped(data).splitlines()
        is_plain = not self.streaks and not any(word in data.lower() for word in (b"nan", b"inf"))
        for raw in lines[-4:] if is_plain else lines:  # A flood of finite losses need not all be read.
            line = COLOUR.sub("", raw[:MAX_LINE_BYTES].decode(errors="replace")).strip()
            if (reading := read_loss(line, self._pattern)) and (
                reading.is_main or reading.kind == "evaluation" or not self._has_main
            ):
                if math.isfinite(reading.value):
                    self._note_finite(reading, line)
                else:
                    self._note_nan(stream, reading, line, data.endswith(b"\n") and not bar_in(line), now)

    def _note_finite(self, reading: Reading, line: str) -> None:
        if reading.kind == "evaluation":
            self.harmless_nan = None
            return
        self._has_main |= reading.is_main
        if reading.value and len(self._labels) < 100:
            self._labels.add(reading.label)
        # A closing summary under another name is no recovery.
        if all(each.label == reading.label for each in self.streaks.values()) or position_in(line):
            self.finite_losses += 1
            self.reset()

    def _note_nan(self, stream: Stream, reading: Reading, line: str, is_whole_line: bool, now: float) -> None:
        kind, was_finite, position = reading.kind, reading.label in self._labels, position_in(line)
        if kind == "omitted" and not was_finite:
            return
        kind = "line" if kind == "omitted" or (kind == "zero" and was_finite) else kind
        if kind != "gradient":
            self.first = self.first or (stream, line[:200])
        # A setting in a dump of the configuration may be called a loss, too.
        if kind == "evaluation" or not (was_finite or position or self._pattern or kind != "line"):
            self.harmless_nan = self.harmless_nan or (line[:200] if kind == "evaluation" or reading.is_main else None)
            return
        self._has_main |= reading.is_main
        kind = kind if is_whole_line else "bar"
        streak = self.streaks.get(stream) or Streak(kind, reading.label, line[:200], now, now)
        # Many steps share an epoch.
        if position != streak.position or not STEP.search(line):
            longer = streak._replace(kind=kind, until=now, reports=streak.reports + 1, position=position)
            self.streaks = {**self.streaks, stream: longer}

    def reset(self) -> None:
        self.streaks = {}

    def persistent(self, has_ended: bool) -> tuple[Stream, str] | None:
        """Who has reported a loss that stays NaN, and the line with which that began."""
        for stream, streak in self.streaks.items():
            has_lasted = has_ended or streak.until - streak.since >= LEAST_SECONDS
            if has_lasted and streak.reports >= _REPORTS[streak.kind][has_ended]:
                return stream, streak.first_line
        return None
