"""Where a run's time went. Nothing here does I/O."""

from collections.abc import Sequence
from dataclasses import dataclass

from clusterctl.node.run.metrics.progress import Segment

QUEUED, TRAINING = "queued", "training"
_NO_TIME = 1e-6
MEANINGS = {
    QUEUED: "waiting for slots",
    "starting": "from a start to the first step that the log shows",
    TRAINING: "steps that were kept",
    "redone": "steps that a later attempt had to do again",
    "stalled": "from an attempt's last step to its failure being acted on",
    "between attempts": "ending one attempt and starting the next, or waiting for 'restart'",
    "finishing": "from the last step to the end, or to now",
    "no steps seen": "attempts whose log shows no progress",
}


@dataclass(frozen=True)
class Span:
    """Of one attempt."""

    attempt: int
    began: float
    ended: float
    has_failed: bool
    segment: Segment | None


def account(
    created: float, end: float, queued: Sequence[tuple[float, float]], spans: Sequence[Span]
) -> dict[str, float]:
    """Seconds by use. They add up to the run's whole time, even where the nodes' clocks disagree."""
    until: list[tuple[float, str]] = []  # Each stretch, by the moment that ends it.
    for at, span in enumerate(spans):
        idle = "between attempts" if at else "starting"
        for began, ended in queued:
            if (spans[at - 1].began if at else float("-inf")) < ended <= span.began:
                until += [(began, idle), (ended, QUEUED)]
        until.append((span.began, idle))
        if segment := span.segment:
            first, last = segment["first"]["time"], segment["last"]["time"]
            kept = first + (last - first) * _kept_share(segment, spans[at + 1 :])
            until += [(first, "starting"), (kept, TRAINING), (last, "redone")]
            until.append((span.ended, "stalled" if span.has_failed else "finishing"))
        else:
            until.append((span.ended, "no steps seen"))
    for began, ended in (each for each in queued if not spans or each[1] > spans[-1].began):
        until += [(began, "between attempts" if spans else "starting"), (ended, QUEUED)]
    seconds, now = dict.fromkeys(MEANINGS, 0.0), created
    for moment, use in [*until, (end, "finishing" if spans else "starting")]:
        moment = max(min(moment, end), now)
        seconds[use], now = seconds[use] + moment - now, moment
    return {use: spent for use, spent in seconds.items() if spent > _NO_TIME}


def _kept_share(segment: Segment, later: Sequence[Span]) -> float:
    """What lies past the first step of a later attempt was lost. Steps that count within an epoch cannot tell."""
    first, last = segment["first"]["step"], segment["last"]["step"]
    resumed = [step for each in later if each.segment and (step := each.segment["first"]["step"]) is not None]
    if first is None or last is None or last <= first or segment["wraps"] or not resumed:
        return 1
    return min(max((min(resumed) - first) / (last - first), 0), 1)


def goodput(seconds: dict[str, float]) -> float | None:
    """The share of the time on its nodes that went into steps that were kept. None if the log shows no steps."""
    held = sum(spent for use, spent in seconds.items() if use != QUEUED)
    return seconds.get(TRAINING, 0) / held if seconds.keys() & {TRAINING, "redone"} else None
