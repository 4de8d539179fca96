"""The progress of training that one node's log shows.

The supervisor stores how far it has read and what it found, so the curves outlive the log's rotation. Any other
reader goes on from there, or from the start if nothing is stored.
"""

from __future__ import annotations

import math
import re
import time
from typing import TypedDict

from clusterctl.node.run.logs.log_reader import read_block
from clusterctl.node.run.logs.logfile import LINE, PROGRESS, STEP_PARTS
from clusterctl.node.run.metrics import progress_lines, series
from clusterctl.node.run.metrics.progress_lines import ASIDE, BAR, CLUES, LOSS, MEGATRON, STEP_LINE, STEPS, Mark
from clusterctl.node.run.model.spec import FORMAT
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.record.migration import load_record

FILE = "progress.json"
CURVE_ROWS = 512
# Lines are stamped as they are read, often several at once, so a shorter span would give a wild rate.
_PACE_SECONDS = 1.0
_CLUE = re.compile(b"|".join(map(re.escape, CLUES)))


class Moment(TypedDict):
    time: float
    step: int | None


class Segment(TypedDict):
    """One attempt's progress."""

    attempt: int
    source: int
    speaker: str  # The rank whose steps are followed.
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
    own = progress_lines.own_pattern(pattern)
    if not own and not any(clue in records for clue in CLUES):
        return
    for record in records.split(b"\n") if own else filter(_CLUE.search, records.split(b"\n")):
        try:
            stamp, attempt, speaker, kind, text = record.split(b" ", 4)
            moment, number, rank = float(stamp), int(attempt), speaker.decode()
        except ValueError:
            continue
        if kind in (LINE, PROGRESS) and speaker not in STEP_PARTS and (mark := progress_lines.read_mark(text, own)):
            _take(progress, number, rank, moment, mark)


def _take(progress: Progress, attempt: int, speaker: str, moment: float, mark: Mark) -> None:
    if mark.source == BAR and not mark.step:
        return  # It is drawn before any work, even by a run that resumes.
    segments = progress["segments"]
    segment = segments[-1] if segments and segments[-1]["attempt"] == attempt else None
    if segment and not mark.values and mark.source == ASIDE:
        segment["is_training"] = True
    if not mark.values and mark.step is None:
        return
    if segment is None:
        segments.append(segment := _new_segment(attempt, speaker, moment, mark))
    elif _takes_over(mark, segment):
        segment = segments[-1] = _followed_anew(progress, segment, speaker, moment, mark)
    elif not _belongs(mark, speaker, segment):
        return
    values = dict(mark.values)
    if mark.source == segment["source"] and speaker == segment["speaker"]:
        values.update(_advance(segment, moment, mark))
    step = segment["last"]["step"]
    segment["is_training"] |= LOSS in values
    segment["latest"].update({name: value if math.isfinite(value) else None for name, value in values.items()})
    if not segment["first_nan"] and not math.isfinite(values.get(LOSS, 0)):
        segment["first_nan"] = {"time": moment, "step": step if mark.step is None else mark.step}
    series.add(progress["curve"], series.row_of(attempt, moment, step, values), CURVE_ROWS)


def _new_segment(attempt: int, speaker: str, moment: float, mark: Mark) -> Segment:
    here: Moment = {"time": moment, "step": mark.step}
    return {
        "attempt": attempt,
        "source": mark.source,
        "speaker": speaker,
        "first": here,
        "last": here,
        "paced": here,
        "total": mark.total,
        "longest_pause": 0,
        "wraps": False,
        "is_training": False,
        "first_nan": None,
        "latest": {},
    }


def _takes_over(mark: Mark, segment: Segment) -> bool:
    """A bar may have been one for preparing the data, until a loss shows otherwise."""
    if mark.source == ASIDE or mark.source > segment["source"]:
        return mark.source != ASIDE
    if segment["source"] != BAR or segment["is_training"] or (mark.source == BAR and mark.total == segment["total"]):
        return False
    return segment["last"]["step"] == segment["total"] or (mark.total or 0) > (segment["total"] or 0)


def _followed_anew(progress: Progress, old: Segment, speaker: str, moment: float, mark: Mark) -> Segment:
    new = _new_segment(old["attempt"], speaker, moment, mark)
    if old["is_training"]:
        return {**new, "is_training": True, "first_nan": old["first_nan"], "latest": old["latest"]}
    curve = progress["curve"]
    curve["rows"] = [row for row in curve["rows"] if row["part"] != old["attempt"]]
    return new


def _belongs(mark: Mark, speaker: str, segment: Segment) -> bool:
    if mark.source == ASIDE:
        return segment["source"] != MEGATRON and (LOSS not in mark.values or segment["source"] != STEP_LINE)
    if mark.source == BAR:  # One of another length is for an evaluation.
        is_news = speaker == segment["speaker"] and mark.step != segment["last"]["step"]
        return segment["source"] == BAR and mark.total == segment["total"] and is_news
    return mark.source == segment["source"]


def _advance(segment: Segment, moment: float, mark: Mark) -> dict[str, float]:
    """Gives the rate of steps, now and then."""
    last, paced = segment["last"], segment["paced"]
    segment["last"] = {"time": moment, "step": mark.step}
    segment["total"] = mark.total or segment["total"]
    segment["longest_pause"] = max(segment["longest_pause"], moment - last["time"])
    if mark.step is None or last["step"] is None or paced["step"] is None:
        return {}
    if mark.step < last["step"]:
        segment["wraps"], segment["paced"] = True, segment["last"]
    elif moment - paced["time"] >= _PACE_SECONDS and mark.step > paced["step"]:
        segment["paced"] = segment["last"]
        return {STEPS: (mark.step - paced["step"]) / (moment - paced["time"])}
    return {}
