"""Asking a run's nodes how far it has come."""

from collections.abc import Iterable

from clusterctl.fleet import Fleet
from clusterctl.node.run.metrics import node_history
from clusterctl.node.run.metrics.progress import Segment
from clusterctl.node.run.metrics.series import Row
from clusterctl.runs.report.progress import Progress
from clusterctl.runs.status.view import RunStatus

_CURVE_ROWS = 400


async def read_progress(fleet: Fleet, run: RunStatus, names: Iterable[str], to_the_end: bool) -> Progress:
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
