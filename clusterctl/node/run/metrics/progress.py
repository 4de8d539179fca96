"""The progress of training that one node's log shows.

The supervisor stores how far it has read and what it found, so the curves outlive the log's rotation. Any other
reader goes on from there, or from the start if nothing is stored.
"""

from __future__ import annotations

import math
import re
import time
from typing import TypedDict

from clusterctl.node.run.logs import progress_lines
from clusterctl.node.run.logs.log_reader import read_block
from clusterctl.node.run.logs.logfile import LINE, PROGRESS, STEP_PARTS
from clusterctl.node.run.logs.progress_lines import (
    BAR,
    KEYWORDS,
    LOSS,
    MEGATRON,
    NO_STEP,
    STEP_LINE,
    STEPS,
    ProgressLine,
)
from clusterctl.node.run.metrics import series
from clusterctl.node.run.model.spec import FORMAT
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.record.migration import load_record

FILE = "progress.json"
CURVE_ROWS = 512
# Lines are stamped as they are read, often several at once, so a shorter span would give a wild rate.
_PACE_SECONDS = 1.0
_KEYWORD = re.compile(b"|".join(map(re.escape, KEYWORDS)))


class Moment(TypedDict):
    time: float
    step: int | None


class Segment(TypedDict):
    """One attempt's progress."""

    attempt: int
    source: int
    stream: str  # The rank whose steps are followed.
    first: Moment
    last: Moment
    paced: Moment  # Where the span for the next rate begins.
    total: int | None
    longest_pause: float
    wraps: bool  # The step numbers have gone back, as when they count within an epoch.
    is_training: bool  # For sure, since there has been a loss.
    first_nan: Moment | None
    latest: dict[str, float | None]  # Null for NaN.


class Progress(TypedDict):
    format: int
    cursor: list[int]
    segments: list[Segment]
    curve: series.Series


def fresh() -> Progress:
    return {"format": FORMAT, "cursor": [1, 0], "segments": [], "curve": series.empty()}


def stored(folder: RunFolder) -> Progress:
    progress: Progress | None = load_record(folder.path / FILE)
    return progress if progress and progress["format"] == FORMAT else fresh()


def catch_up(progress: Progress, folder: RunFolder, pattern: str | None, cpu_seconds: float) -> bool:
    """Whether it got to the end of the log in that time."""
    deadline = time.thread_time() + cpu_seconds
    while True:
        block = read_block(folder.logs, progress["cursor"])
        take_records(progress, block["records"], pattern)
        progress["cursor"] = block["cursor"]
        if block["at_end"] or time.thread_time() > deadline:
            return block["at_end"]


def take_records(progress: Progress, records: bytes, pattern: str | None = None) -> None:
    own = progress_lines.metrics_pattern(pattern)
    if not own and not any(keyword in records for keyword in KEYWORDS):
        return
    for record in records.split(b"\n") if own else filter(_KEYWORD.search, records.split(b"\n")):
        try:
            stamp, attempt, stream, kind, text = record.split(b" ", 4)
            moment, number, rank = float(stamp), int(attempt), stream.decode()
        except ValueError:
            continue
        if kind in (LINE, PROGRESS) and stream not in STEP_PARTS and (line := progress_lines.parse_progress(text, own)):
            _take(progress, number, rank, moment, line)


def _take(progress: Progress, attempt: int, stream: str, moment: float, line: ProgressLine) -> None:
    if line.source == BAR and not line.step:
        return  # It is drawn before any work, even by a run that resumes.
    segments = progress["segments"]
    segment = segments[-1] if segments and segments[-1]["attempt"] == attempt else None
    if segment and not line.values and line.source == NO_STEP:
        segment["is_training"] = True
    if not line.values and line.step is None:
        return
    if segment is None:
        segments.append(segment := _new_segment(attempt, stream, moment, line))
    elif _takes_over(line, segment):
        segment = segments[-1] = _restarted_segment(progress, segment, stream, moment, line)
    elif not _belongs(line, stream, segment):
        return
    values = dict(line.values)
    if line.source == segment["source"] and stream == segment["stream"]:
        values.update(_advance(segment, moment, line))
    step = segment["last"]["step"]
    segment["is_training"] |= LOSS in values
    segment["latest"].update({name: value if math.isfinite(value) else None for name, value in values.items()})
    if not segment["first_nan"] and not math.isfinite(values.get(LOSS, 0)):
        segment["first_nan"] = {"time": moment, "step": step if line.step is None else line.step}
    series.add(progress["curve"], series.row_of(attempt, moment, step, values), CURVE_ROWS)


def _new_segment(attempt: int, stream: str, moment: float, line: ProgressLine) -> Segment:
    here: Moment = {"time": moment, "step": line.step}
    return {
        "attempt": attempt,
        "source": line.source,
        "stream": stream,
        "first": here,
        "last": here,
        "paced": here,
        "total": line.total,
        "longest_pause": 0,
        "wraps": False,
        "is_training": False,
        "first_nan": None,
        "latest": {},
    }


def _takes_over(line: ProgressLine, segment: Segment) -> bool:
    """A bar may have been one for preparing the data, until a loss shows otherwise."""
    if line.source == NO_STEP or line.source > segment["source"]:
        return line.source != NO_STEP
    if segment["source"] != BAR or segment["is_training"] or (line.source == BAR and line.total == segment["total"]):
        return False
    return segment["last"]["step"] == segment["total"] or (line.total or 0) > (segment["total"] or 0)


def _restarted_segment(progress: Progress, old: Segment, stream: str, moment: float, line: ProgressLine) -> Segment:
    new = _new_segment(old["attempt"], stream, moment, line)
    if old["is_training"]:
        return {**new, "is_training": True, "first_nan": old["first_nan"], "latest": old["latest"]}
    curve = progress["curve"]
    curve["rows"] = [row for row in curve["rows"] if row["part"] != old["attempt"]]
    return new


def _belongs(line: ProgressLine, stream: str, segment: Segment) -> bool:
    if line.source == NO_STEP:
        return segment["source"] != MEGATRON and (LOSS not in line.values or segment["source"] != STEP_LINE)
    if line.source == BAR:  # One of another length is for an evaluation.
        is_new = stream == segment["stream"] and line.step != segment["last"]["step"]
        return segment["source"] == BAR and line.total == segment["total"] and is_new
    return line.source == segment["source"]


def _advance(segment: Segment, moment: float, line: ProgressLine) -> dict[str, float]:
    """Gives the rate of steps, now and then."""
    last, paced = segment["last"], segment["paced"]
    segment["last"] = {"time": moment, "step": line.step}
    segment["total"] = line.total or segment["total"]
    segment["longest_pause"] = max(segment["longest_pause"], moment - last["time"])
    if line.step is None or last["step"] is None or paced["step"] is None:
        return {}
    if line.step < last["step"]:
        segment["wraps"], segment["paced"] = True, segment["last"]
    elif moment - paced["time"] >= _PACE_SECONDS and line.step > paced["step"]:
        segment["paced"] = segment["last"]
        return {STEPS: (line.step - paced["step"]) / (moment - paced["time"])}
    return {}
