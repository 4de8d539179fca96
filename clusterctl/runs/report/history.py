"""Asking a run's nodes how it has gone: its events, its progress and their use of resources."""

from collections.abc import Iterable

from clusterctl.errors import NodeError
from clusterctl.fleet import Fleet
from clusterctl.node.run.metrics import node_history
from clusterctl.node.run.metrics.progress import Segment
from clusterctl.node.run.metrics.series import Row
from clusterctl.runs.report.progress import Progress
from clusterctl.runs.status.view import RunStatus

_CURVE_ROWS = 400
_SAMPLE_ROWS = 64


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


async def read_node_histories(
    fleet: Fleet, run: RunStatus
) -> tuple[dict[str, node_history.NodeHistory], dict[str, NodeError]]:
    async def ask(name: str) -> node_history.NodeHistory:
        return await (await fleet.session(run.hosts[name])).call(
            node_history.node_history, run.record_on(name), _SAMPLE_ROWS
        )

    answers = await fleet.each_named(run.node_views, ask)
    return answers.values, answers.errors
