"""Putting together how a run has gone."""

import time

from clusterctl import nodeset
from clusterctl.runs.report.history import history_in, progress_in
from clusterctl.runs.report.summary import RunSummary, summarise_history
from clusterctl.runs.status.log_sources import LogSources
from clusterctl.service.archives import open_run
from clusterctl.service.core import Service


async def report(service: Service, wanted: str | None) -> tuple[RunSummary, list[str]]:
    """With its warnings."""
    async with open_run(service, wanted) as (service, run):
        with LogSources(service.fleet, run) as sources:
            await sources.survey()
        used = {name: found for name in sources.names if (found := sources.in_use(name))}
        answers = await service.fleet.each_named(used, lambda name: history_in(used[name]))
        histories = answers.values
        progress = await progress_in((source for name in histories for source in used[name]), to_the_end=True)
    now = run.saved or max((each["clock"] for each in histories.values()), default=time.time())
    missing = nodeset.fold(name for name in (*sources.errors, *answers.errors) if name not in histories)
    gaps = [f"{missing}: could not be read, so the report may have gaps"] if missing else []
    return summarise_history(run, histories, progress, now), [*gaps, *sources.notices(histories), *run.warnings]
