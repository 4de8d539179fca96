"""Asking a run's nodes how it has gone: its events, its progress and their use of resources."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from clusterctl.errors import NodeError
from clusterctl.fleet import Fleet
from clusterctl.node.run.metrics import node_history
from clusterctl.node.run.metrics.progress import Segment
from clusterctl.node.run.metrics.progress_lines import RATES, STEPS
from clusterctl.node.run.metrics.series import Row
from clusterctl.runs.status.view import Run

_CURVE_ROWS = 400
_SAMPLE_ROWS = 64
_RECENT_ROWS = 8


@dataclass
class Progress:
    """Each attempt's, from the node whose log tells the most."""

    segments: dict[int, Segment] = field(default_factory=dict)
    curve: list[Row] = field(default_factory=list)

    @property
    def latest(self) -> Segment | None:
        return self.segments[max(self.segments)] if self.segments else None

    @property
    def rate_name(self) -> str | None:
        return next((name for name in RATES if any(name in row["values"] for row in self.curve)), None)

    def recent(self, name: str) -> float | None:
        """One step's figure jumps about, so this is the mean of the last few."""
        spreads = [row["values"][name] for row in self.curve if name in row["values"]][-_RECENT_ROWS:]
        weight = sum(each["weight"] for each in spreads)
        return sum(each["mean"] * each["weight"] for each in spreads) / weight if weight else None

    @property
    def seconds_left(self) -> float | None:
        segment, pace = self.latest, self.recent(STEPS)
        if not (segment and pace and segment["total"]) or segment["wraps"] or segment["last"]["step"] is None:
            return None
        return max(segment["total"] - segment["last"]["step"], 0) / pace


async def read_progress(fleet: Fleet, run: Run, names: Iterable[str], to_the_end: bool) -> Progress:
    async def segments_on(name: str) -> list[Segment]:
        session = await fleet.session(run.hosts[name])
        while (
            not (reading := await session.call(node_history.segments, run.record_on(name)))["is_whole"] and to_the_end
        ):
            pass
        return reading["segments"]

    async def curve_on(name: str) -> list[Row]:
        return await (await fleet.session(run.hosts[name])).call(node_history.curve, run.record_on(name), _CURVE_ROWS)

    found = (await fleet.each_named((name for name in names if name in run.node_views), segments_on)).values
    ranked = sorted(
        ((name, segment) for name, segments in reversed(found.items()) for segment in segments),
        key=lambda each: (each[1]["is_training"], each[1]["source"], each[1]["last"]["step"] or 0),
    )
    best = {segment["attempt"]: (name, segment) for name, segment in ranked}
    curves = (await fleet.each_named({name for name, _ in best.values()}, curve_on)).values
    rows = [row for attempt in sorted(best) for row in curves.get(best[attempt][0], ()) if row["part"] == attempt]
    return Progress({attempt: best[attempt][1] for attempt in sorted(best)}, rows)


async def read_node_histories(
    fleet: Fleet, run: Run
) -> tuple[dict[str, node_history.NodeHistory], dict[str, NodeError]]:
    async def ask(name: str) -> node_history.NodeHistory:
        return await (await fleet.session(run.hosts[name])).call(
            node_history.node_history, run.record_on(name), _SAMPLE_ROWS
        )

    answers = await fleet.each_named(run.node_views, ask)
    return answers.values, answers.errors
