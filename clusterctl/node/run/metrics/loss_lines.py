"""What one line of a trainer's output says about whether its loss is finite. Nothing here does I/O."""

from __future__ import annotations

import math
import re
from typing import NamedTuple, Pattern

from clusterctl.node.run.logs.progress_lines import LOSS, LOSS_NAME, NUMBER, parse_progress

_FIGURE = rf"(?: value)?[\s:=\"'(\[]{{1,12}}(?:tensor\()?{NUMBER}(?!-)"
# The words that describe it, as in `best train loss`, and its own name.
_LOSS = re.compile(rf"(?i)(?<![\w/])((?:[a-z]{{2,12}} ){{0,3}})([\w/]{{0,24}}loss[\w/]{{0,24}}){_FIGURE}")
_GRADIENT = re.compile(rf"(?i)(?<!max_)(?<!clip_)grad(?:ient)?[_ ]norm{_FIGURE}")
_MAIN = re.compile(LOSS_NAME, re.IGNORECASE)
_EVALUATION = re.compile(
    r"(?i)(?<![a-z])(?:eval(?:uat[a-z]+)?|val(?:id(?:at[a-z]+)?)?|test(?:ing)?|dev|holdout)(?![a-z/.-])"
)
_NO_LOSS = re.compile(
    r"(?i)(?<![a-z])(?:scale|weight|coeff?|best|lowest|min|max|prev|clip|target|threshold|avg|mean|running|ema)(?![a-z])"
)
# Hugging Face's summary is a mean that leaves NaNs out.
_NO_REPORT = re.compile(r"(?i)\bskipping\b|'train_runtime'|^wandb:")
_POSITION = re.compile(
    r"(?i)\b(?:global_step|steps?|iter|iteration|batch|epoch)\b[\s:=#'\"\[]{0,12}(\d[\d.]*)|(\d+) ?/ ?\d+"
)
_MEGATRON = re.compile(r"elapsed time per iteration.*skipped iterations: *(\d+).*nan iterations: *(\d+)")


class Reading(NamedTuple):
    """`kind` is `line`, `evaluation`, `gradient` for a NaN one beside a finite loss, `zero` for one beside a loss
    of 0, or `omitted` for a line of Megatron's that has no loss."""

    kind: str
    value: float
    label: str = "loss"

    @property
    def is_main(self) -> bool:
        return bool(_MAIN.fullmatch(self.label))


def position_in(line: str) -> list[tuple[str, str]]:
    """Its step, epoch and the like. Lines with the same position report the same thing."""
    return _POSITION.findall(line)


def read_loss(line: str, pattern: Pattern[str] | None = None) -> Reading | None:
    if pattern and LOSS in pattern.groupindex:
        parsed = parse_progress(line.encode(), pattern)
        return Reading("line", parsed.values[LOSS]) if parsed and LOSS in parsed.values else None
    if _NO_REPORT.search(line):
        return None
    losses = [each for each in _LOSS.finditer(line) if not _NO_LOSS.search(each[1] + each[2])]
    training = [Reading("line", float(each[3]), each[2].lower()) for each in losses if _is_of_training(each)]
    if not training:
        if counts := _MEGATRON.search(line):  # It leaves a NaN loss out, and counts it only in skipped iterations.
            if int(counts[2]):
                return Reading("line", math.nan)
            return None if int(counts[1]) else Reading("omitted", math.nan)
        return Reading("evaluation", float(losses[0][3])) if losses else None
    main = [each for each in training if each.is_main] or training
    reading = next((each for each in main if math.isfinite(each.value)), main[0])
    if math.isfinite(reading.value) and (gradient := _GRADIENT.search(line)) and not math.isfinite(float(gradient[1])):
        # Hugging Face's Trainer filters NaNs out of the loss, and then logs 0.
        return Reading("gradient" if reading.value else "zero", math.nan, reading.label)
    return reading


def _is_of_training(loss: re.Match[str]) -> bool:
    named = loss[1] + loss[2].replace("/", " ")
    if _EVALUATION.search(named):
        return False
    return "train" in named.lower() or not _EVALUATION.search(loss.string, 0, loss.start())
