"""Asking a run's nodes how far it has come."""

from collections.abc import Collection, Iterable

from clusterctl.fleet import Fleet
from clusterctl.node.run.metrics import node_history
from clusterctl.node.run.metrics.node_history import NodeHistory
from clusterctl.node.run.metrics.progress import Segment
from clusterctl.node.run.metrics.series import Row
from clusterctl.runs.report.progress import Progress
from clusterctl.runs.status.log_sources import LogSource, LogSources
from clusterctl.runs.status.view import RunStatus

_CURVE_ROWS = 400
_SAMPLE_ROWS = 64


async def read_progress(fleet: Fleet, run: RunStatus, names: Collection[str], to_the_end: bool) -> Progress:
    """Other nodes are asked only if one of these has no record to read."""
    with LogSources(fleet, run) as sources:
        await sources.survey(names if all(name in run.node_views for name in names) else None)
    return await progress_in((source for name in names for source in sources.in_use(name)), to_the_end)


async def progress_in(sources: Iterable[LogSource], to_the_end: bool) -> Progress:
    by_place = {f"{each.holder}:{each.record}": each for each in sources if each.files["sizes"]}

    async def segments_in(place: str) -> list[Segment]:
        source = by_place[place]
        while True:
            reading = await source.session.call(node_history.segments, source.record)
            if reading["is_whole"] or not to_the_end:
                return reading["segments"]

    async def curve_in(place: str) -> list[Row]:
        return await by_place[place].session.call(node_history.curve, by_place[place].record, _CURVE_ROWS)

    found = (await Fleet.each_named(by_place, segments_in)).values
    ranked = sorted(
        ((place, segment) for place, segments in reversed(found.items()) for segment in segments),
        key=lambda each: (each[1]["is_training"], each[1]["source"], each[1]["last"]["step"] or 0),
    )
    best = {segment["attempt"]: (place, segment) for place, segment in ranked}
    curves = (await Fleet.each_named({place for place, _ in best.values()}, curve_in)).values
    rows = [row for attempt in sorted(best) for row in curves.get(best[attempt][0], ()) if row["part"] == attempt]
    return Progress({attempt: best[attempt][1] for attempt in sorted(best)}, rows)


async def history_in(sources: list[LogSource]) -> NodeHistory:
    """One node's, from its sources by preference. It has a record for each disk that it has had."""
    records = {each.files["first"]: each for each in reversed(sources)}.values()
    parts = [await each.session.call(node_history.node_history, each.record, _SAMPLE_ROWS) for each in records]
    samples = sorted((row for part in parts for row in part["samples"] or ()), key=lambda row: row["time"])
    events = [event for part in parts for event in part["events"]]
    return {"events": events, "samples": samples or None, "clock": max(part["clock"] for part in parts)}
