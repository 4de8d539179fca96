"""What a node tells the controller of a run's history. All of it is small, however long the run and its log."""

from __future__ import annotations

import copy
import threading
import time
from typing import Any, TypedDict

from clusterctl.node.run.metrics import progress, series
from clusterctl.node.run.metrics.metrics_writer import stored_samples
from clusterctl.node.run.record.folder import RunFolder

# Those of earlier failures keep only their headline.
WHOLE_CAUSES = 20
_HEADLINE = ("kind", "node", "rank", "message")
_READING_SECONDS = 1.0

# An agent that is asked again, as by `top`, reads only what is new.
_read_so_far: dict[str, tuple[progress.Progress, str | None]] = {}
_reading = threading.Lock()


class Reading(TypedDict):
    segments: list[progress.Segment]
    is_whole: bool  # Otherwise there is more log to read, and the next call goes on.


class NodeHistory(TypedDict):
    events: list[dict[str, Any]]
    samples: list[series.Row] | None
    clock: float


def _progress_of(folder: RunFolder) -> tuple[progress.Progress, str | None]:
    key = str(folder.path)
    if key not in _read_so_far:
        _read_so_far[key] = progress.stored(folder), folder.launched_spec()["progress"]
    return _read_so_far[key]


def segments(run_id: str) -> Reading:
    folder = RunFolder.of(run_id)
    with _reading:
        found, pattern = _progress_of(folder)
        is_whole = progress.catch_up(found, folder, pattern, _READING_SECONDS)
        return {"segments": copy.deepcopy(found["segments"]), "is_whole": is_whole}


def curve(run_id: str, limit: int) -> list[series.Row]:
    """As far as `segments` has read."""
    with _reading:
        return series.thinned(_progress_of(RunFolder.of(run_id))[0]["curve"]["rows"], limit)


def node_history(run_id: str, sample_rows: int) -> NodeHistory:
    folder = RunFolder.of(run_id)
    samples = stored_samples(folder)
    rows = series.thinned(samples["rows"], sample_rows) if samples else None
    return {"events": events_of(folder), "samples": rows, "clock": time.time()}


def events_of(folder: RunFolder) -> list[dict[str, Any]]:
    """Without the ranks' exits, and with little of what each decision repeats."""
    events = [
        _decision(each) if each["event"] == "decision" else each for each in folder.events() if each["event"] != "exit"
    ]
    for event in [each for each in events if each.get("cause")][:-WHOLE_CAUSES]:
        event["cause"] = {key: event["cause"][key] for key in _HEADLINE}
    return events


def _decision(event: dict[str, Any]) -> dict[str, Any]:
    run, phase = event["run"], event["phase"]
    # In other phases the cause is not settled, or is that of an earlier attempt.
    has_failed = phase == "backoff" or run["state"] == "failed"
    return {
        "time": event["time"],
        "event": "decision",
        "phase": phase,
        "attempt": run["attempt"],
        "state": run["state"],
        "cause": run["cause"] if has_failed else None,
    }
