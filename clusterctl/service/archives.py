"""Saving a run on this machine, and reading it from there when its nodes no longer have it."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from pathlib import Path

from clusterctl.errors import BadInput, ClusterctlError, NodeError
from clusterctl.fleet import Fleet
from clusterctl.inventory.loader import NoInventory
from clusterctl.inventory.model import Inventory, valid_name
from clusterctl.runs.status import archive
from clusterctl.runs.status.describe import local_time
from clusterctl.runs.status.last_launch import as_launched_last
from clusterctl.runs.status.view import RunStatus, pick
from clusterctl.service.core import Service
from clusterctl.service.runs import find_run


async def save(
    service: Service, wanted: str | None, folder: Path | None
) -> tuple[RunStatus, Path, dict[str, NodeError]]:
    """Also gives the archive's folder, and the nodes that could not be read."""
    run = await find_run(service, wanted)
    folder = folder or archive.default_folder() / valid_name(run.id)
    return run, folder, await archive.save(service.fleet, run, folder)


def inventory_for(wanted: str | None, open_inventory: Callable[[], Inventory]) -> Inventory:
    """An archive's, where one is named or there is no other."""
    if wanted and archive.is_archive(Path(wanted)):
        return archive.load(Path(wanted))[0]
    if wanted and os.sep in wanted:
        raise BadInput(f"{wanted} is not an archive's folder", "'clusterctl logs --save' makes one.")
    try:
        return open_inventory()
    except NoInventory as error:
        return _saved(wanted, error)[0]


@contextlib.asynccontextmanager
async def open_run(service: Service, wanted: str | None) -> AsyncIterator[tuple[Service, RunStatus]]:
    """The run, and a service that reaches its records: on its nodes if they have them, else in an archive."""
    inventory, run = await _locate(service, wanted)
    if not run.saved:
        yield service, run
        return
    service.say(f"Reading {inventory.path}, saved {local_time(run.saved)}.")
    async with Fleet(inventory) as fleet:
        yield replace(service, fleet=fleet), run


async def _locate(service: Service, wanted: str | None) -> tuple[Inventory, RunStatus]:
    if service.inventory.is_file and archive.is_archive(service.inventory.path):
        return archive.load(service.inventory.path)
    try:
        run = await find_run(service, wanted)
    except ClusterctlError as error:
        # An older run, or another cluster's, must never stand in for the one that cannot be reached.
        if not (name := as_launched_last(service.inventory, wanted)):
            raise
        found = _saved(name, error)
        service.warn(str(error).partition("\n")[0])
        return found
    if run.unreachable and (saved := archive.saved_runs().get(run.id)):
        _, copy = saved
        if copy.is_over and copy.attempt == run.attempt and len(copy.node_views) > len(run.node_views):
            return saved
    return service.inventory, run


def _saved(wanted: str | None, otherwise: ClusterctlError) -> tuple[Inventory, RunStatus]:
    saved = archive.saved_runs()
    try:
        return saved[pick([run for _, run in saved.values()], wanted).id]
    except ClusterctlError:
        raise otherwise from None
