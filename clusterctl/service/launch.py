"""Launching and restarting a run, and following it to its end."""

import asyncio
from dataclasses import dataclass, replace

from clusterctl import nodeset
from clusterctl.doctor.preflight import check_before_launch
from clusterctl.errors import ClusterctlError
from clusterctl.runs.backend import backend_for, starter_for
from clusterctl.runs.job.model import Job
from clusterctl.runs.launch.options import DryRun, LaunchOptions, PreparedRun, RestartOptions, StartContext
from clusterctl.runs.logs.reader import LogQuery
from clusterctl.runs.planning.plan import Plan
from clusterctl.runs.status.last_launch import note_launch
from clusterctl.runs.status.view import RunState, RunStatus
from clusterctl.service.core import Service
from clusterctl.service.events import Event
from clusterctl.service.logs import OpenSink, read_logs
from clusterctl.service.runs import RunEnded, await_revival, find_run


@dataclass(frozen=True)
class StartOptions:
    await_steps: bool = True  # Otherwise the start returns at the job's first step.
    skip_checks: bool = False
    is_noted: bool = True  # As this machine's last launch.


@dataclass(frozen=True)
class Launched(Event):
    """Every rank has started, or the run is queued, or it has ended without either."""

    run: RunStatus
    prepared: PreparedRun

    @property
    def has_failed(self) -> bool:
        return self.run.is_over and not self.run.started


async def dry_run(service: Service, job: Job, limit: str | None) -> DryRun:
    found = await starter_for(service.inventory).dry_run(service.fleet, job, limit, service.say)
    if found.obstacles is not None:
        service.warn("\n  ".join(["it would have to wait, with --queue:", *nodeset.fold_by_text(found.obstacles)]))
    return found


async def launch(
    service: Service,
    start: StartOptions,
    job: Job,
    limit: str | None = None,
    queue: bool = False,
    resume_from: str | None = None,
) -> Launched:
    options = LaunchOptions(limit, queue, await find_run(service, resume_from) if resume_from else None)
    context = _context(service, replace(start, await_steps=False) if queue else start)
    prepared = await starter_for(service.inventory).prepare_launch(service.fleet, job, options, context)
    return await _start(service, prepared, start)


async def restart(service: Service, start: StartOptions, wanted: str | None, options: RestartOptions) -> Launched:
    run = await find_run(service, wanted)
    return await _start(service, await _prepare_restart(service, run, options, start), start)


async def _prepare_restart(
    service: Service, run: RunStatus, options: RestartOptions, start: StartOptions
) -> PreparedRun:
    return await starter_for(service.inventory).prepare_restart(service.fleet, run, options, _context(service, start))


def _context(service: Service, start: StartOptions) -> StartContext:
    async def check(plan: Plan) -> None:
        if not start.skip_checks:
            await check_before_launch(service.fleet, plan, service.warn)

    return StartContext(service.say, service.command, check, start.await_steps)


async def _start(service: Service, prepared: PreparedRun, start: StartOptions) -> Launched:
    try:
        run = await prepared.start()
    except asyncio.CancelledError:
        service.say("\nThe launch was interrupted, and what it had started is stopped.")
        raise
    if start.is_noted:
        note_launch(service.inventory, run)
    service.emit(launched := Launched(run, prepared))
    if launched.has_failed:
        service.emit(RunEnded(run))
    return launched


async def follow(service: Service, launched: Launched, start: StartOptions, open_sink: OpenSink) -> Launched | None:
    """To the run's end. While it has restarts left, a run that loses its coordinator is restarted from here.

    None if such a restart did not get its ranks started.
    """
    run, restarts_left = launched.run, launched.prepared.restarts
    first = run.spec["first_attempt"]
    while True:
        ended = await read_logs(service, run, LogQuery(first_attempt=first), True, open_sink)
        restarts_left -= ended.attempt - first + 1
        if ended.state != RunState.LOST or restarts_left < 0:
            return replace(launched, run=ended)
        runs, _ = await backend_for(service.inventory).list_runs(service.fleet)
        run = next((each for each in runs if each.id == ended.id), ended)
        try:
            prepared = await _prepare_restart(service, run, RestartOptions(is_unattended=True), start)
        except ClusterctlError:
            if (run := await await_revival(service, run)).is_over:
                raise
            service.say(f"{run.id} goes on.")
            first = ended.attempt + 1
            continue
        service.say("Restarting it from here, as its coordinator is gone.")
        if (launched := await _start(service, prepared, start)).has_failed:
            return None
        run, first = launched.run, launched.run.spec["first_attempt"]
