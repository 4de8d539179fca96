"""Ending a run."""

import asyncio
import math
from collections.abc import Callable
from dataclasses import dataclass

from clusterctl.errors import BadInput, ClusterctlError
from clusterctl.fleet import NodesFailed
from clusterctl.runs.backend import backend_for
from clusterctl.runs.status.view import RunState, RunStatus, pick
from clusterctl.service.core import Service
from clusterctl.service.events import Event
from clusterctl.service.runs import find_run
from clusterctl.units import format_duration

ChooseRun = Callable[[list[RunStatus]], RunStatus]


@dataclass(frozen=True)
class Stopped(Event):
    """The run after the stop, which may yet turn out not to have reached every node."""

    run: RunStatus


async def stop(
    service: Service, wanted: str | None, grace: float | None, force: bool, ask: ChooseRun | None = None
) -> RunStatus:
    """`ask` chooses among several live runs, when none is named."""
    backend, others = backend_for(service.inventory), list[RunStatus]()

    def choose(runs: list[RunStatus], wanted: str | None) -> RunStatus:
        chosen = _choose(runs, wanted, ask)
        others.extend(run for run in runs if run.spec["job"] == wanted and not run.is_over and run is not chosen)
        return chosen

    run = await find_run(service, wanted, choose)
    was_over = run.is_over
    if not was_over:
        service.say(f"Stopping {run.id} ...")
        if grace != 0 and run.spec["checkpoints"] and run.spec["checkpoints"]["upload"]:
            service.say("It first uploads its last checkpoint. 'stop --grace 0' would not wait for that.")
    # Also for a run that is over: a killed supervisor may have left processes behind.
    try:
        errors = await backend.stop_run(service.fleet, run, grace, force)
    except asyncio.CancelledError:
        service.say(f"\nNo longer waiting. See how the stop goes on: {service.command(f'status {run.id}')}")
        raise
    run = await backend.refresh(service.fleet, run)
    service.emit(Stopped(run))
    if others:
        service.warn(f"other runs of {wanted} go on: {', '.join(each.id for each in others)}")
    if errors:
        service.say(f"{run.id} may still have processes on the nodes below. {_outlook(run)}")
        raise NodesFailed(errors)
    if not run.is_over:
        raise ClusterctlError(f"someone has restarted {run.id} meanwhile", "Run 'stop' again.")
    service.say(f"{run.id} {'had already ended' if was_over else 'has ended'} ({run.state}). Nothing of it is running.")
    return run


def _outlook(run: RunStatus) -> str:
    again, seconds = "Run 'stop' again when they answer.", run.fence.seconds_left
    if not run.may_be_alive:
        return again
    advice = f"{again} If you know that they are off, add --force."
    return f"They end by themselves within {format_duration(seconds)}. {advice}" if 0 < seconds < math.inf else advice


def _choose(runs: list[RunStatus], wanted: str | None, ask: ChooseRun | None) -> RunStatus:
    """A job's name, or none, means a run that there is something left to stop of."""
    if wanted is not None and (wanted in (run.id for run in runs) or wanted not in (run.spec["job"] for run in runs)):
        return pick(runs, wanted)
    meant = [run for run in runs if wanted in (None, run.spec["job"])]
    live = [run for run in meant if not run.is_over and run.state != RunState.STOPPING]
    if wanted is not None or len(live) <= 1:
        return pick(live or [run for run in meant if run.may_be_alive] or meant, wanted)
    if not ask:
        raise BadInput(f"{len(live)} runs are live", f"Name one: {', '.join(run.id for run in live)}")
    return ask(live)
