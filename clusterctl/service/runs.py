"""Listing runs, finding the one that is meant, and waiting for its end."""

import asyncio
import contextlib
import math
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from clusterctl import nodeset
from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.node.run.slots import leases
from clusterctl.runs.backend import backend_for
from clusterctl.runs.status.describe import past_text, size_text
from clusterctl.runs.status.last_launch import refuse_if_hidden
from clusterctl.runs.status.occupancy import Waiting, queue_of, with_own_knowledge
from clusterctl.runs.status.view import NoSuchRun, RunStatus, pick
from clusterctl.service.core import Service
from clusterctl.service.events import Event

# A warning that has been away for this long is shown again.
_REPEAT_SECONDS = 120


@dataclass(frozen=True)
class RunEnded(Event):
    run: RunStatus


async def list_runs(service: Service) -> tuple[list[RunStatus], dict[str, NodeError]]:
    """Oldest first, and the nodes that did not answer."""
    runs, silent = await backend_for(service.inventory).list_runs(service.fleet)
    service.warn_of_nodes(silent)
    return runs, silent


async def list_runs_and_queue(service: Service) -> tuple[list[RunStatus], list[Waiting]]:
    runs, silent = await list_runs(service)
    entries = await service.fleet.call(service.fleet.nodes_except(silent), leases.entries)
    return runs, with_own_knowledge(queue_of(entries.values), runs)


async def find_run(
    service: Service, wanted: str | None, choose: Callable[[list[RunStatus], str | None], RunStatus] = pick
) -> RunStatus:
    runs, silent = await list_runs(service)
    refuse_if_hidden(service.inventory, runs, silent, wanted)
    try:
        run = choose(runs, wanted)
    except NoSuchRun as error:
        if silent:
            raise ClusterctlError(f"{error.problem} on the nodes that answered", error.fix) from None
        raise
    service.warn_of_nodes({name: error for name, error in run.unreachable.items() if name not in run.hosts})
    return run


async def wait(service: Service, wanted: str | None) -> RunStatus:
    run = await find_run(service, wanted)
    try:
        report = ChangeReporter(service, run)
        while not (run := await await_revival(service, run)).is_over_for_watchers:
            run = await watch_until(service, run, lambda run: run.is_over_for_watchers, report)
        return run
    except asyncio.CancelledError:
        announce_detached(service, run)
        raise


async def watch_until(
    service: Service, run: RunStatus, until: Callable[[RunStatus], bool], on_change: Callable[[RunStatus], None]
) -> RunStatus:
    async with contextlib.aclosing(backend_for(service.inventory).changes(service.fleet, run)) as changes:
        while not until(run):
            run = await anext(changes)
            on_change(run)
    return run


async def await_revival(service: Service, run: RunStatus) -> RunStatus:
    """Returns when a lost run has come back, or no longer can."""
    if run.may_revive:
        service.say(f"Waiting, in case {run.coordinator} is only cut off ...")
    return await watch_until(service, run, lambda run: not run.may_revive, lambda run: None)


def announce_detached(service: Service, run: RunStatus) -> None:
    service.say(
        f"\n{run.id} goes on without you.\n"
        f"  Follow it again: {service.command(f'logs {run.id} --follow')}\n"
        f"  Stop it:         {service.command(f'stop {run.id}')}"
    )


class ChangeReporter:
    """While a run is watched, reports each new thing once."""

    def __init__(self, service: Service, run: RunStatus) -> None:
        self._service = service
        self._unreachable = set(run.unreachable) & set(run.hosts)
        self._warned_at: dict[tuple[str, str], float] = {}
        self._attempt = run.attempt
        self._is_queued = run.is_unplaced
        self._waits_for: list[str] = []

    def __call__(self, run: RunStatus) -> None:
        if self._is_queued and not run.is_unplaced:
            self._service.say(f"Its turn has come: {size_text(run)}.")
            self._is_queued = False
        if run.attempt > self._attempt:
            for past in (each for each in run.history if each["attempt"] >= self._attempt):
                self._service.warn(f"attempt {past_text(past)}")
            self._service.say(f"Attempt {run.attempt}: {size_text(run)}.")
            self._attempt = run.attempt
        if run.waiting and run.waiting["nodes"] and run.waits_for != self._waits_for:
            self._service.say(f"Waiting for {'; '.join(run.waits_for)}")
        self._waits_for = run.waits_for
        if gone := [name for name in run.unreachable if name not in self._unreachable]:
            self._service.warn(f"{nodeset.fold(gone)}: out of reach; trying again")
        if back := [name for name in run.node_views if name in self._unreachable]:
            self._service.say(f"{nodeset.fold(back)}: connected again")
        self._unreachable = (self._unreachable | set(gone)) - set(back)
        for warning in run.warnings if not run.is_over else ():
            now, topics = time.monotonic(), _topics(warning)
            if any(now - self._warned_at.get(each, -math.inf) > _REPEAT_SECONDS for each in topics):
                self._service.warn(warning)
            self._warned_at |= dict.fromkeys(topics, now)


def _topics(warning: str) -> list[tuple[str, str]]:
    """A warning is not new for coming with other numbers, or from the same nodes in another grouping."""
    nodes, text = warning.split(": ", 1) if re.match(r"\S+: ", warning) else ("", warning)
    return [(node, re.sub(r"\d+", "", text)) for node in (nodeset.expand(nodes) if nodes else [""])]
