"""What one line of a trainer's output says of its progress. Nothing here does I/O."""

from __future__ import annotations

import contextlib
import re
from typing import NamedTuple, Pattern, Sequence

LOSS = "loss"
TOKENS, SAMPLES, ITEMS, STEPS = RATES = ("tokens/s", "samples/s", "items/s", "steps/s")  # The most telling first.
GROUPS = ("step", "total", "loss", "throughput")

# Where a log has several of these, the highest gives the steps. A line of the first kind has only figures.
NO_STEP, DEEPSPEED, BAR, STEP_LINE, MEGATRON, OWN = range(6)

# Every line that the formats below can read has one of these.
KEYWORDS = (b"oss", b"%|", b"it/s", b"s/it", b"skipped=", b"SamplesPerSec", b"per iteration")
MAX_LINE_BYTES = 2000

NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|-?(?i:nan|inf)\b)"
COLOUR = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
STEP = re.compile(r"\b(?:global_step|[Ss]teps?|[Ii]ter|[Ii]teration)\b[\s:=#'\"\[]{0,12}(\d{1,12})(?: */ *(\d{1,12}))?")
# Lightning adds `_step` to a figure that it also averages over the epoch.
LOSS_NAME = r"(?:(?:(?:reduced_)?train(?:ing)?|total|lm|step)[_/])?[Ll]oss(?:[_/](?:train|step))?"
_LOSS = re.compile(rf"(?<![\w/]){LOSS_NAME}['\"]?[\s:=]{{1,12}}['\"]?(?:tensor\()?{NUMBER}")
_EVALUATION = re.compile(r"(?i)(?<![\w/])(?:eval(?:uat\w+)?|val|valid(?:at\w+)?|test(?:ing)?)(?![\w/.])")
_UNIT, _FIGURE = r"(?P<unit>tokens|samples)/s(?:ec)?\b", r"(?P<figure>\d[\d,]*\.?\d*)"
# In this order: in `loss 2.3 tokens/s 5120`, the number before the unit is the loss.
_RATES = (re.compile(rf"\b{_UNIT}[\s:=]{{1,12}}{_FIGURE}"), re.compile(f"{_FIGURE} {_UNIT}"))
_NAN_GRADIENT = re.compile(r"'grad_norm': '?(?:nan|inf)\b")
_TORCHTITAN_RATE = re.compile(rf"\btps: +{_FIGURE}")
_COUNT = r"(?P<step>\d{1,12})/(?:(?P<total>\d{1,12})|\?|--)"
_BARS = (
    re.compile(rf"(?: {{0,2}}\d{{1,3}}%)?\|[^|]*\| *{_COUNT} \[\d"),  # tqdm's
    re.compile(r"(?<!\S)(?P<step>\d{1,12})(?P<total>)[a-z]{1,12} \[\d\d?:"),  # tqdm's, with no total
    re.compile(rf"(?<=[ ━╸╺]) {_COUNT} +[\d-]{{1,3}}:[\d-]{{2}}:[\d-]{{2}} •"),  # Lightning's, drawn by Rich
)
_ANY_BAR = re.compile(r" \[\d\d?:\d\d|:[\d-]{2} •")
_WRAPPED_BAR = re.compile(rb"\dit/s [^\n]*(?:\n {30,}\S[^\n]*)+")
_BAR_RATE = re.compile(r"[\d?] ?(?:it/s|s/it)")
_TRAINING = re.compile(r"(?i)train|epoch|step|iter")
_DEEPSPEED_STEP = re.compile(r"\bstep=(\d{1,12}), skipped=")
_DEEPSPEED_RATE = re.compile(rf"\bCurrSamplesPerSec={NUMBER}")
_MEGATRON_FIELD = re.compile(rf"\| ([a-z ]+(?:\(m?s\))?): +{NUMBER}")


class ProgressLine(NamedTuple):
    source: int
    step: int | None
    total: int | None
    values: dict[str, float]


class Bar(NamedTuple):
    title: str
    step: int
    total: int | None
    figures: str  # All that follows the count.


def metrics_pattern(text: str | None) -> Pattern[str] | None:
    """The job's `progress`, if it names any figure. Otherwise it only says which lines are signs of life."""
    pattern = re.compile(text or "")
    return pattern if set(pattern.groupindex) & set(GROUPS) else None


def parse_progress(line: bytes, pattern: Pattern[str] | None = None) -> ProgressLine | None:
    text = line[:MAX_LINE_BYTES].decode(errors="replace")
    text = COLOUR.sub("", text) if "\x1b" in text else text
    if pattern:
        return _by_pattern(text, pattern)
    if bar := bar_in(text):
        return _of_bar(bar)
    if "%|" in text:
        return None
    if "elapsed time per iteration" in text:
        return _megatron(text)
    if "skipped=" in text and (match := _DEEPSPEED_STEP.search(text)):
        return ProgressLine(DEEPSPEED, int(match[1]), None, {})
    # Its own count of steps begins again after a restart.
    if "CurrSamplesPerSec" in text and (match := _DEEPSPEED_RATE.search(text)):
        return ProgressLine(NO_STEP, None, None, {SAMPLES: float(match[1])})
    if "'train_runtime'" in text:
        return ProgressLine(NO_STEP, None, None, {})  # Hugging Face's summary, whose loss is the whole run's mean.
    return _line_with_loss(text)


def _by_pattern(text: str, pattern: Pattern[str]) -> ProgressLine | None:
    if not (match := pattern.search(text)):
        return None
    found = {}
    for name, figure in match.groupdict().items():
        with contextlib.suppress(ValueError):
            found[name] = float((figure or "").replace(",", ""))
    step, total = (int(found[name]) if 0 <= found.get(name, -1) < 1e12 else None for name in ("step", "total"))
    values = {key: found[name] for name, key in (("loss", LOSS), ("throughput", ITEMS)) if name in found}
    if step is None:
        return ProgressLine(NO_STEP, None, None, values) if values else None
    return ProgressLine(OWN, step, total, values)


def bar_in(text: str) -> Bar | None:
    """Of any kind, whatever it counts."""
    matches = (each.search(text) for each in _BARS) if _ANY_BAR.search(text) else ()
    if not (match := next(filter(None, matches), None)):
        return None
    total = int(match["total"]) if match["total"] else None
    return Bar(text[: match.start()].strip(), int(match["step"]), total, text[match.end() :])


def unwrapped(lines: bytes) -> bytes:
    """Rich wraps the figures of Lightning's bar within their column, which parts a loss from its name."""
    return _WRAPPED_BAR.sub(lambda bar: b" ".join(bar[0].split()), lines)


def _of_bar(bar: Bar) -> ProgressLine | None:
    """Hugging Face's Trainer gives its bar no title, bars for loading have one, and torchtune's has the loss in it."""
    if _EVALUATION.search(bar.title):
        return None
    if loss := _LOSS.search(bar.figures) or _LOSS.search(bar.title):
        return ProgressLine(BAR, bar.step, bar.total, {LOSS: float(loss[1])})
    is_training = _BAR_RATE.search(bar.figures) and (_TRAINING.search(bar.title) if bar.title else bar.total)
    return ProgressLine(BAR, bar.step, bar.total, {}) if is_training else None


def _megatron(text: str) -> ProgressLine | None:
    if not (step := STEP.search(text)):
        return None
    fields = {name: float(figure) for name, figure in _MEGATRON_FIELD.findall(text)}
    values = {}
    if "lm loss" in fields:
        values[LOSS] = fields["lm loss"]
    elif loss := _LOSS.search(text):
        values[LOSS] = float(loss[1])
    elif fields.get("number of nan iterations"):  # Megatron then leaves the loss out.
        values[LOSS] = float("nan")
    seconds = fields.get("elapsed time per iteration (s)") or fields.get("elapsed time per iteration (ms)", 0) / 1000
    if seconds > 0 and (batch := fields.get("global batch size")):
        length = fields.get("actual seqlen")
        values[TOKENS if length else SAMPLES] = batch * (length or 1) / seconds
    return _stepped(MEGATRON, step, values)


def _line_with_loss(text: str) -> ProgressLine | None:
    loss = _LOSS.search(text)
    if not loss or _EVALUATION.search(text, 0, loss.start()):
        return None
    values = {LOSS: float(loss[1])}
    if not values[LOSS] and _NAN_GRADIENT.search(text):  # Hugging Face's Trainer logs a NaN loss as 0.
        values[LOSS] = float("nan")
    if rate := "/s" in text and (_RATES[0].search(text) or _RATES[1].search(text, loss.end())):
        values[f"{rate['unit']}/s"] = float(rate["figure"].replace(",", ""))
    elif rate := _TORCHTITAN_RATE.search(text):
        values[TOKENS] = float(rate["figure"].replace(",", ""))
    if step := STEP.search(text):
        return _stepped(STEP_LINE, step, values)
    return ProgressLine(NO_STEP, None, None, values) if "{" in text[: loss.start()] else None


def _stepped(source: int, step: re.Match[str], values: dict[str, float]) -> ProgressLine:
    return ProgressLine(source, int(step[1]), int(step[2]) if step[2] else None, values)


def shortfall(tail: Sequence[str], pattern: str | None) -> str | None:
    """Of a rank that exited with 0 before its last step. Only a warning, since a program may do that on purpose."""
    own = metrics_pattern(pattern)
    lines = filter(None, (parse_progress(line.encode(errors="replace"), own) for line in tail))
    counted = [(line.step, line.total) for line in lines if line.step is not None and line.total]
    if not counted:
        return None
    last, total = counted[-1]
    earlier = max((step for step, of in counted if of == total and step < last), default=0)
    # Most programs print every so many steps, and not the last one.
    return f"the ranks ended at step {last} of {total}" if total - last >= last - earlier and last < total else None
