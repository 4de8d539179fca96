"""Putting together how a run has gone."""

import time

from clusterctl import nodeset
from clusterctl.runs.report.history import read_node_histories, read_progress
from clusterctl.runs.report.summary import RunSummary, summarise_history
from clusterctl.service.archives import open_run
from clusterctl.service.core import Service


async def report(service: Service, wanted: str | None) -> tuple[RunSummary, list[str]]:
    """With its warnings."""
    async with open_run(service, wanted) as (service, run):
        histories, errors = await read_node_histories(service.fleet, run)
        progress = await read_progress(service.fleet, run, histories, to_the_end=True)
    now = run.saved or max((each["clock"] for each in histories.values()), default=time.time())
    missing = nodeset.fold([*run.unreachable, *errors])
    gaps = [f"{missing}: could not be read, so the report may have gaps"] if missing else []
    return summarise_history(run, histories, progress, now), [*gaps, *run.warnings]
