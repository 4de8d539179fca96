"""All that `report` shows of a run, put together from its nodes' histories. Nothing here does I/O."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from clusterctl import nodeset
from clusterctl.node.run.metrics import series
from clusterctl.node.run.metrics.node_history import NodeHistory
from clusterctl.node.run.model.causes import Cause, completed
from clusterctl.runs.report import goodput
from clusterctl.runs.report.goodput import Span
from clusterctl.runs.report.progress import Progress
from clusterctl.runs.status.view import RunStatus

Event = dict[str, Any]
# The first of these marks the end of an attempt's work.
_ENDINGS = ("collecting_errors", "suspending", "ending")


class Moment(NamedTuple):
    time: float
    event: str
    detail: str = ""


@dataclass(frozen=True)
class RunSummary:
    run: RunStatus
    end: float
    timeline: list[Moment]
    seconds: dict[str, float]
    failures: dict[int, Cause]  # By attempt.
    progress: Progress
    samples: dict[str, list[series.Row]]  # By node.

    @property
    def goodput(self) -> float | None:
        return goodput.goodput(self.seconds)

    @property
    def resources(self) -> dict[str, dict[str, series.Spread]]:
        """Each node's, over the whole run."""
        return {name: functools.reduce(series.joined, rows)["values"] for name, rows in self.samples.items()}

    def as_json(self) -> dict[str, Any]:
        return {
            "run": self.run.as_json(),
            "timeline": [moment._asdict() for moment in self.timeline],
            "goodput": self.goodput,
            "seconds": self.seconds,
            "failures": [{"attempt": attempt, **cause} for attempt, cause in self.failures.items()],
            "curve": [
                {"attempt": row["part"], "time": row["time"][1], "step": row["step"] and row["step"][1]}
                | {name: spread["mean"] if spread["weight"] else None for name, spread in row["values"].items()}
                for row in self.progress.curve
            ],
            "resources": {
                name: {what: {"mean": each["mean"], "peak": each["high"]} for what, each in spreads.items()}
                for name, spreads in self.resources.items()
            },
        }


def summarise_history(
    run: RunStatus, node_histories: Mapping[str, NodeHistory], progress: Progress, now: float
) -> RunSummary:
    placed = ({**event, "node": name} for name, each in node_histories.items() for event in each["events"])
    events = sorted(placed, key=lambda event: event["time"])
    end = max(run.last_active, run.spec["created"]) if run.is_over and (run.ended or run.node_views) else now
    failures = _failures(run, events)
    spans = _spans(events, progress, failures, end)
    waits = _waits(events, end)
    timeline = [
        *(Moment(event["time"], "synced", "the code is on the nodes") for event in _firsts(events, "synced").values()),
        *(Moment(began, "queued") for began, _ in waits),
        *(moment for span in spans for moment in _moments_of(span, span is spans[0], events, failures)),
        *([Moment(end, run.state)] if run.is_over else []),
    ]
    timeline = [Moment(run.spec["created"], "launched"), *sorted(timeline, key=lambda moment: min(moment.time, end))]
    seconds = goodput.account(run.spec["created"], end, waits, spans)
    samples = {name: each["samples"] for name, each in node_histories.items() if each["samples"]}
    return RunSummary(run, end, timeline, seconds, failures, progress, samples)


def _firsts(events: list[Event], kind: str) -> dict[int, Event]:
    """By attempt."""
    return dict(sorted({each["attempt"]: each for each in reversed(events) if each["event"] == kind}.items()))


def _waits(events: list[Event], end: float) -> list[tuple[float, float]]:
    left = _firsts(events, "left_queue") | _firsts(events, "admitted")
    return [
        (each["time"], left.get(attempt, {"time": end})["time"]) for attempt, each in _firsts(events, "queued").items()
    ]


def _failures(run: RunStatus, events: list[Event]) -> dict[int, Cause]:
    """A coordinator that was lost took its decisions with it, but every node has the headlines."""
    causes: dict[int, Mapping[str, Any]] = {
        past["attempt"]: {key: past[key] for key in ("kind", "node", "message")}
        for past in run.history
        if past["kind"] not in ("stopped", "succeeded")
    }
    causes |= {event["attempt"]: event["cause"] for event in events if event.get("cause")}
    if run.cause and run.state in ("failed", "lost"):
        causes[run.attempt] = run.cause
    return {attempt: completed(causes[attempt]) for attempt in sorted(causes)}


def _spans(events: list[Event], progress: Progress, failures: Mapping[int, Cause], end: float) -> list[Span]:
    starts = {attempt: each["time"] for attempt, each in _firsts(events, "attempt_started").items()}
    spans = []
    for attempt, began in starts.items():
        segment = progress.segments.get(attempt)
        limit = min((time for later, time in starts.items() if later > attempt), default=end)
        decided = (e for e in events if e.get("attempt") == attempt and e.get("phase") in _ENDINGS)
        fenced = (e for e in events if e["event"] == "fenced" and began < e["time"] < limit)
        last_step = segment["last"]["time"] if segment and limit < end else limit
        ended = next((each["time"] for each in (*decided, *fenced)), last_step)
        spans.append(Span(attempt, began, ended, attempt in failures, segment))
    return spans


def _moments_of(span: Span, is_first: bool, events: list[Event], failures: Mapping[int, Cause]) -> list[Moment]:
    nodes = nodeset.fold(
        {e["node"] for e in events if e["event"] == "attempt_started" and e["attempt"] == span.attempt}
    )
    moments = [Moment(span.began, "started" if is_first else "restarted", f"attempt {span.attempt} on {nodes}")]
    if segment := span.segment:
        step = segment["first"]["step"]
        moments.append(Moment(segment["first"]["time"], "first step", "" if step is None else f"step {step}"))
        if nan := segment["first_nan"]:
            moments.append(Moment(nan["time"], "loss is NaN", "" if nan["step"] is None else f"step {nan['step']}"))
    if cause := failures.get(span.attempt):
        moments.append(Moment(span.ended, "failure", ": ".join(filter(None, [cause["node"], cause["message"]]))))
    return moments
