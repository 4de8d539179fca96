"""Reading a run's output, and following it to the run's end."""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import replace

from clusterctl import nodeset
from clusterctl.errors import BadInput
from clusterctl.runs.logs.merge import Sink
from clusterctl.runs.logs.reader import LogQuery, LogReader
from clusterctl.runs.status.describe import size_text
from clusterctl.runs.status.view import RunStatus
from clusterctl.service.archives import open_run
from clusterctl.service.core import Service
from clusterctl.service.runs import ChangeReporter, RunEnded, announce_detached, watch_until

OpenSink = Callable[[RunStatus], contextlib.AbstractAsyncContextManager[Sink]]


async def logs(
    service: Service, wanted: str | None, query: LogQuery, limit: str | None, follow: bool, open_sink: OpenSink
) -> None:
    async with open_run(service, wanted) as (service, run):
        if query.ranks and max(query.ranks) >= max(run.world_size, run.spec["world_size"]):
            raise BadInput(f"{run.id} has no rank {max(query.ranks)}", f"It has {size_text(run)}.")
        known = {node.name: node for node in (*service.inventory.nodes, *run.hosts.values())}
        members = {*(node.name for node in run.hosts.values()), *run.spec["members"], *run.spec["former_members"]}
        nodes = {node.name for node in replace(service.inventory, nodes=tuple(known.values())).select(limit)}
        if limit and nodes.isdisjoint(members):
            raise BadInput(f"{run.id} has no ranks on {limit}", f"It has {size_text(run)}.")
        limited = replace(query, nodes=nodes) if limit else query
        await read_logs(service, run, limited, follow and not run.saved, open_sink)


async def read_logs(service: Service, run: RunStatus, query: LogQuery, follow: bool, open_sink: OpenSink) -> RunStatus:
    """Returns the run as it was last seen."""
    report, ending = ChangeReporter(service, run), None
    try:
        if follow and run.is_unplaced and not run.is_over:
            service.say(f"Waiting for the turn of {run.id} ...")
            run = await watch_until(service, run, lambda run: run.is_over or not run.is_unplaced, report)
        if follow:
            ending = asyncio.create_task(watch_until(service, run, lambda run: run.is_over_for_watchers, report))
        async with open_sink(run) as sink:
            reader = LogReader(service.fleet, run, query, sink, service.warn)
            missing = await reader.read(is_live=lambda: ending is not None and not ending.done())
        run = await ending if ending else run
    except asyncio.CancelledError:
        if follow and (not ending or not ending.done() or ending.cancelled()):
            announce_detached(service, run)
        raise
    finally:
        if ending:
            ending.cancel()
    if missing:
        service.warn(f"{nodeset.fold(missing)}: could not be read to the end, so lines are missing above")
    if follow:
        service.emit(RunEnded(run))
    else:
        for warning in run.warnings:
            service.warn(warning)
    return run
