"""Putting together how a run has gone."""

import time

from clusterctl import nodeset
from clusterctl.node.run.metrics.node_history import NodeHistory, node_history
from clusterctl.runs.report.history import read_progress
from clusterctl.runs.report.summary import RunSummary, summarise_history
from clusterctl.service.archives import open_run
from clusterctl.service.core import Service

_SAMPLE_ROWS = 64


async def report(service: Service, wanted: str | None) -> tuple[RunSummary, list[str]]:
    """With its warnings."""
    async with open_run(service, wanted) as (service, run):

        async def history_on(name: str) -> NodeHistory:
            return await (await service.fleet.session(run.hosts[name])).call(
                node_history, run.record_on(name), _SAMPLE_ROWS
            )

        answers = await service.fleet.each_named(run.node_views, history_on)
        histories = answers.values
        progress = await read_progress(service.fleet, run, histories, to_the_end=True)
    now = run.saved or max((each["clock"] for each in histories.values()), default=time.time())
    missing = nodeset.fold([*run.unreachable, *answers.errors])
    gaps = [f"{missing}: could not be read, so the report may have gaps"] if missing else []
    return summarise_history(run, histories, progress, now), [*gaps, *run.warnings]
