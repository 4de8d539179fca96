"""The run that `logs` or `report` is about: on its nodes if they have it, else in an archive."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

from clusterctl.cli import options, run_report, terminal
from clusterctl.errors import BadInput, ClusterctlError
from clusterctl.fleet import Fleet
from clusterctl.inventory.loader import NoInventory
from clusterctl.inventory.model import Inventory
from clusterctl.runs.status import archive
from clusterctl.runs.status.last_launch import as_launched_last
from clusterctl.runs.status.view import Run, pick

T = TypeVar("T")


def _is_better_kept(run: Run) -> bool:
    _, kept = archive.saved_runs().get(run.id, (None, None))
    return bool(kept and kept.is_over and kept.attempt == run.attempt and len(kept.node_views) > len(run.node_views))


def with_run(inventory_file: str | None, wanted: str | None, read: Callable[[Fleet, Run], Awaitable[T]]) -> T:
    def from_archive(inventory: Inventory, run: Run) -> T:
        terminal.say(f"Reading {inventory.path}, saved {run_report.local_time(run.saved or 0)}.")
        return options.with_fleet(inventory, lambda fleet: read(fleet, run))

    if wanted and archive.is_archive(Path(wanted)):
        return from_archive(*archive.load(Path(wanted)))
    if wanted and os.sep in wanted:
        raise BadInput(f"{wanted} is not an archive's folder", "'clusterctl logs --save' makes one.")
    try:
        inventory = options.open_inventory(inventory_file)
    except NoInventory as error:
        return from_archive(*_kept(wanted, error))
    found: list[Run] = []

    async def from_nodes(fleet: Fleet) -> list[T]:
        found.append(run := await run_report.find_run(fleet, wanted))
        return [] if run.unreachable and _is_better_kept(run) else [await read(fleet, run)]

    try:
        results = options.with_fleet(inventory, from_nodes)
    except ClusterctlError as error:
        # An older run, or another cluster's, must never stand in for the one that cannot be reached.
        if found or not (name := as_launched_last(inventory, wanted)):
            raise
        kept = _kept(name, error)
        terminal.warn(str(error).partition("\n")[0])
        return from_archive(*kept)
    return results[0] if results else from_archive(*archive.saved_runs()[found[0].id])


def _kept(wanted: str | None, otherwise: ClusterctlError) -> tuple[Inventory, Run]:
    saved = archive.saved_runs()
    try:
        return saved[pick([run for _, run in saved.values()], wanted).id]
    except ClusterctlError:
        raise otherwise from None
