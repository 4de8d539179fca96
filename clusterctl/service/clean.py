"""Removing finished runs from their nodes."""

import posixpath
import time
from collections.abc import Sequence
from dataclasses import dataclass

from clusterctl import nodeset
from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.run.control import lifecycle
from clusterctl.runs.backend import backend_for
from clusterctl.runs.status import fencing
from clusterctl.runs.status.view import RunStatus, pick
from clusterctl.service import outputs
from clusterctl.service.core import Service
from clusterctl.service.runs import list_runs


@dataclass(frozen=True)
class Removal:
    run: RunStatus
    size: int
    workdirs: dict[str, str]
    used_by: set[str]
    unfetched: list[str]  # The names of outputs.
    earlier_results: list[str]  # The copies that `restart` made beside its working directory.

    @property
    def at_risk(self) -> str | None:
        """What it has that is nowhere else."""
        if self.unfetched:
            return f"has outputs that were never fetched: {', '.join(self.unfetched)}"
        if (uploads := self.run.uploads).pending or uploads.is_last_awaited:
            return f"has a checkpoint that was not uploaded: {uploads.pending or 'its last'}"
        if self.earlier_results:
            return f"has a result from before it trained on: {', '.join(self.earlier_results)}"
        return None


async def plan_removals(service: Service, wanted: Sequence[str], older_than: float | None) -> list[Removal]:
    """With none wanted, all finished runs that have nothing at risk."""
    runs, _ = await list_runs(service)
    candidates = [await _measure(service.fleet, run) for run in _choose(service, runs, wanted, older_than)]
    if not wanted:
        candidates = [each for each in candidates if not _is_spared(service, each)]
    removals = _unneeded(candidates)
    for kept in (each for each in candidates if each not in removals):
        service.warn(f"{kept.run.id} stays, because {', '.join(sorted(kept.used_by))} uses its folder")
    return removals


def _choose(
    service: Service, runs: list[RunStatus], wanted: Sequence[str], older_than: float | None
) -> list[RunStatus]:
    named = {run.id: run for run in (pick(runs, each) for each in wanted)}
    for run in named.values():
        if run.may_be_alive:
            raise ClusterctlError(f"{run.id} {_alive_text(run)}", _stop_text(service, run))
    finished = [run for run in (named.values() if wanted else runs) if run.is_over]
    if older_than is not None:
        finished = [run for run in finished if time.time() - run.last_active >= older_than]
    for run in finished:
        if run.may_be_alive:
            service.warn(f"{run.id} stays, because it {_alive_text(run)}. {_stop_text(service, run)}")
    return [run for run in finished if not run.may_be_alive]


def _alive_text(run: RunStatus) -> str:
    if not run.is_over:
        return f"is {run.state}"
    return f"may still be running on {nodeset.fold(run.fence.silent or run.unreachable)}, or may yet go on"


def _stop_text(service: Service, run: RunStatus) -> str:
    stop = f"Stop it first: {service.command(f'stop {run.id}')}"
    return stop + (" (with --force, if you know that the silent nodes are off)" if run.unreachable else "")


def _is_spared(service: Service, removal: Removal) -> bool:
    """Says so, too."""
    if reason := removal.at_risk:
        run = removal.run.id
        fetch = service.command(f"outputs {run}" if removal.unfetched else "pull PATH FOLDER")
        anyway = service.command(f"clean {run}")
        service.warn(f"{run} stays, because it {reason}\n  To fetch: {fetch}\n  To remove it all the same: {anyway}")
    return bool(reason)


async def _measure(fleet: Fleet, run: RunStatus) -> Removal:
    """Nothing may be removed that was not shown."""
    nodes = backend_for(fleet.inventory).record_holders(fleet, run)
    found = (await fleet.call(nodes, lifecycle.footprint, run.record)).require_all()
    has_outputs = any(each["outputs"] for each in run.node_views.values())
    return Removal(
        run,
        size=sum(each["record_bytes"] + each["workdir_bytes"] for each in found.values()),
        workdirs={name: each["workdir"] for name, each in found.items() if each["workdir"]},
        used_by={other for each in found.values() for other in each["used_by"]},
        unfetched=outputs.unfetched(run, (await outputs.survey(fleet, run)).require_all()) if has_outputs else [],
        earlier_results=sorted({path for each in found.values() for path in each["earlier_results"]}),
    )


def _unneeded(removals: list[Removal]) -> list[Removal]:
    """Leaves out each run whose folder is used by a run that stays."""
    going = {each.run.id for each in removals}
    free = [each for each in removals if each.used_by <= going]
    return free if len(free) == len(removals) else _unneeded(free)


async def remove(service: Service, removals: list[Removal]) -> dict[str, NodeError]:
    """Returns the nodes where something remains."""
    fleet = service.fleet
    errors: dict[str, NodeError] = {}
    touched: dict[Node, None] = {}
    for run in (each.run for each in removals):
        nodes = backend_for(fleet.inventory).record_holders(fleet, run)
        errors |= {**run.unreachable, **await _remove(fleet, run, nodes)}
        touched |= dict.fromkeys(nodes)
    folder = posixpath.dirname(removals[-1].run.record)
    swept = await fleet.call(touched, lifecycle.drop_unused_code, folder)
    return swept.errors | errors


async def _remove(fleet: Fleet, run: RunStatus, nodes: list[Node]) -> dict[str, NodeError]:
    launch = max([run.spec["first_attempt"], *map(fencing.launch_of, run.node_views.values())])
    # All are asked first, so that a run which has been restarted since it was shown loses nothing anywhere.
    ended = await fleet.call(nodes, lifecycle.require_ended, run.record, launch)
    if errors := ended.errors or await backend_for(fleet.inventory).release(fleet, run):
        return errors
    return (await fleet.call(nodes, lifecycle.remove, run.record, launch)).errors
