"""Telling a loss that stays NaN from an fp16 overflow, by the lines that ranks print. Nothing here does I/O."""

from __future__ import annotations

import math
import re
from typing import NamedTuple, Pattern

from clusterctl.node.run.logfile import Speaker
from clusterctl.node.run.progress_lines import COLOUR, EVALUATION, LOSS, MAX_LINE_BYTES, NUMBER, STEP, read_mark

# Ranks that all report one step must not pass for a streak.
LEAST_SECONDS = 10.0
# How many reports in a row make a NaN run: while the ranks run, and as their last words. A bar shows one figure
# for many redraws, and a loss scale takes some twenty overflows to settle.
_REPORTS = {"line": (10, 2), "bar": (120, 10), "gradient": (50, 30)}

_FIGURE = rf"(?: value)?[\s:=\"'(\[]{{1,12}}(?:tensor\()?{NUMBER}"
_LOSS = re.compile(rf"(?i)(?<![\w/])((?:best |lm )?[\w/]{{0,24}}loss[\w/]{{0,24}}){_FIGURE}")
_GRADIENT = re.compile(rf"(?i)grad(?:ient)?[_ ]norm{_FIGURE}")
_MAIN = re.compile(r"(?i)(?:lm |(?:train(?:ing)?|total|lm)[_/])?loss(?:[_/](?:train|step))?")
_OF_EVALUATION = re.compile(r"(?i)(?<![a-z])(?:eval|val|test)")
_NO_LOSS = re.compile(r"(?i)scale|weight|coef|best|min_|max_|prev")
_SKIPPING = re.compile(r"(?i)\bskipping\b|overflow")
_SKIPPED_ITERATIONS = re.compile(r"skipped iterations: *[1-9].*nan iterations: *0")


class Reading(NamedTuple):
    kind: str  # A key of _REPORTS, or `evaluation`.
    is_finite: bool
    is_main: bool = True  # An auxiliary loss counts only in a log that has no other.


class Streak(NamedTuple):
    kind: str
    reports: int
    since: float
    until: float
    line: str


def read_loss(line: str, pattern: Pattern[str] | None = None) -> Reading | None:
    if pattern and LOSS in pattern.groupindex:
        mark = read_mark(line.encode(), pattern)
        return Reading("line", math.isfinite(mark.values[LOSS])) if mark and LOSS in mark.values else None
    if _SKIPPING.search(line) or "'train_runtime'" in line:  # The second is a mean that leaves NaNs out.
        return None
    losses = [each for each in _LOSS.finditer(line) if not _NO_LOSS.search(each[1])]
    training = [
        each for each in losses if not _OF_EVALUATION.search(each[1]) and not EVALUATION.search(line, 0, each.start())
    ]
    if not training:
        if "elapsed time per iteration" in line and "nan iterations" in line:  # Megatron leaves a NaN loss out.
            return None if _SKIPPED_ITERATIONS.search(line) else Reading("line", False)
        return Reading("evaluation", math.isfinite(float(losses[0][2]))) if losses else None
    main = next((each for each in training if _MAIN.fullmatch(each[1])), None)
    loss, gradient = float((main or training[0])[2]), _GRADIENT.search(line)
    if math.isfinite(loss) and gradient and not math.isfinite(float(gradient[1])):
        # Hugging Face's Trainer filters NaNs out of the loss, and then logs 0.
        return Reading("gradient" if loss else "line", False, bool(main))
    return Reading("line", math.isfinite(loss), bool(main))


class NanWatch:
    """Of one node's ranks. A finite loss from any of them ends every streak."""

    def __init__(self, pattern: Pattern[str] | None) -> None:
        self.finite_losses = 0
        self.first: tuple[Speaker, str] | None = None  # The first NaN loss, that of an evaluation too.
        self.evaluation: str | None = None  # The latest, if it is NaN.
        self.streaks: dict[Speaker, Streak] = {}  # Replaced whole, since another thread reads it.
        self._pattern = pattern
        self._has_main = False

    def hear(self, speaker: Speaker, data: bytes, now: float) -> None:
        """`data` is whole lines, or else the present state of a bar."""
        if not self._pattern and b"oss" not in data and b"per iteration" not in data:
            return
        bad = []
        for raw in reversed(data.splitlines()):
            line = COLOUR.sub("", raw[:MAX_LINE_BYTES].decode(errors="replace")).strip()
            if not (reading := read_loss(line, self._pattern)) or (self._has_main and not reading.is_main):
                continue
            if not reading.is_finite and reading.kind != "gradient":
                self.first = self.first or (speaker, line[:200])
            if reading.kind == "evaluation":
                self.evaluation = None if reading.is_finite else line[:200]
                continue
            self._has_main |= reading.is_main
            if reading.is_finite:
                self.finite_losses += 1
                self.forgive()
                break
            bad.append((reading.kind if data.endswith(b"\n") and "%|" not in line else "bar", line))
        for kind, line in reversed(bad):
            self._extend(speaker, kind, line, now)

    def _extend(self, speaker: Speaker, kind: str, line: str, now: float) -> None:
        streak = self.streaks.get(speaker) or Streak(kind, 0, now, now, "")
        step, earlier = (STEP.search(each) for each in (line, streak.line))
        if not (step and earlier and step[1] == earlier[1]):
            self.streaks = {**self.streaks, speaker: Streak(kind, streak.reports + 1, streak.since, now, line)}

    def forgive(self) -> None:
        self.streaks = {}

    def lasting(self, has_ended: bool) -> tuple[Speaker, str] | None:
        """Who has reported a loss that stays NaN, and in which words."""
        for speaker, streak in self.streaks.items():
            has_lasted = has_ended or streak.until - streak.since >= LEAST_SECONDS
            if has_lasted and streak.reports >= _REPORTS[streak.kind][has_ended]:
                return speaker, streak.line[:200]
        return None
