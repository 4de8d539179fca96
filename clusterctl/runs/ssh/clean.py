"""Removing finished runs from their nodes."""

import posixpath
from dataclasses import dataclass

from clusterctl.errors import NodeError
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.run.control import lifecycle
from clusterctl.runs.ssh import outputs
from clusterctl.runs.ssh.stop import stop_run
from clusterctl.runs.status import fencing
from clusterctl.runs.status.view import Run


@dataclass(frozen=True)
class Removal:
    run: Run
    size: int
    workdirs: dict[str, str]
    used_by: set[str]
    unfetched: list[str]  # The names of outputs.
    earlier_results: list[str]  # The copies that `restart` made beside its working directory.


async def measure(fleet: Fleet, runs: list[Run]) -> list[Removal]:
    return [await _measure(fleet, run) for run in runs]


async def _measure(fleet: Fleet, run: Run) -> Removal:
    """Nothing may be removed that was not shown."""
    nodes, record = _records(fleet, run)
    found = (await fleet.each(nodes, lambda session: session.call(lifecycle.footprint, record))).require_all()
    has_outputs = any(each["outputs"] for each in run.node_views.values())
    return Removal(
        run,
        size=sum(each["record_bytes"] + each["workdir_bytes"] for each in found.values()),
        workdirs={name: each["workdir"] for name, each in found.items() if each["workdir"]},
        used_by={other for each in found.values() for other in each["used_by"]},
        unfetched=outputs.unfetched(run, (await outputs.survey(fleet, run)).require_all()) if has_outputs else [],
        earlier_results=sorted({path for each in found.values() for path in each["earlier_results"]}),
    )


def unneeded(removals: list[Removal]) -> list[Removal]:
    """Leaves out each run whose folder is used by a run that stays."""
    going = {each.run.id for each in removals}
    free = [each for each in removals if each.used_by <= going]
    return free if len(free) == len(removals) else unneeded(free)


async def remove(fleet: Fleet, removals: list[Removal]) -> dict[str, NodeError]:
    """Returns the nodes where something remains."""
    errors: dict[str, NodeError] = {}
    touched: dict[Node, None] = {}
    for run in (each.run for each in removals):
        errors |= {**run.unreachable, **await _remove(fleet, run)}
        nodes, record = _records(fleet, run)
        touched |= dict.fromkeys(nodes)
    swept = await fleet.each(
        touched, lambda session: session.call(lifecycle.drop_unused_code, posixpath.dirname(record))
    )
    return swept.errors | errors


async def _remove(fleet: Fleet, run: Run) -> dict[str, NodeError]:
    nodes, record = _records(fleet, run)
    launch = max([run.spec.get("first_attempt", 1), *map(fencing.launch_of, run.node_views.values())])
    # All are asked first, so that a run which has been restarted since it was shown loses nothing anywhere.
    if errors := (
        await fleet.each(nodes, lambda session: session.call(lifecycle.require_ended, record, launch))
    ).errors:
        return errors
    if run.slurm and (errors := await stop_run(fleet, run, grace=0)):  # Slurm may still be ending its job.
        return errors
    return (await fleet.each(nodes, lambda session: session.call(lifecycle.remove, record, launch))).errors


def _records(fleet: Fleet, run: Run) -> tuple[list[Node], str]:
    """The nodes that answer and have its record, and what they know that by."""
    if run.slurm:
        return list(fleet.inventory.nodes), run.slurm.record
    return [run.hosts[name] for name in run.node_views], run.id
