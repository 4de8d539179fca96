"""A note of the last launch from this machine. Runs are found on the nodes; this only notices when one is hidden.

Without it, `launch && wait` would report on an older run if all of the new run's nodes had died.
"""

import contextlib
import hashlib
import os
from collections.abc import Collection
from pathlib import Path

import platformdirs

from clusterctl import nodeset
from clusterctl.errors import ClusterctlError
from clusterctl.inventory.model import Inventory
from clusterctl.node.files import read_json, write_json
from clusterctl.runs.status.view import RunStatus


def note_launch(inventory: Inventory, run: RunStatus) -> None:
    with contextlib.suppress(OSError):  # A read-only home costs only this safeguard.
        _file(inventory).parent.mkdir(parents=True, exist_ok=True)
        write_json(_file(inventory), {key: run.spec[key] for key in ("id", "job", "created", "members")})


def as_launched_last(inventory: Inventory, wanted: str | None) -> str | None:
    """The id of the last launch, if that is what `wanted` means."""
    last = read_json(_file(inventory))
    return last["id"] if last and wanted in (None, last["job"]) else wanted


def names_of_last_launch(inventory: Inventory) -> list[str]:
    last = read_json(_file(inventory))
    return [last["job"], last["id"]] if last else []


def refuse_if_hidden(
    inventory: Inventory, visible: list[RunStatus], silent: Collection[str], wanted: str | None
) -> None:
    """Refuse if `wanted` would mean the last launch, and none of that run's nodes answers."""
    last = read_json(_file(inventory)) if silent else None
    if not last or not set(last["members"]) <= set(silent):
        return
    if any(run.id == last["id"] and run.fence.successor for run in visible):
        return
    if wanted is None or wanted == last["job"]:
        rivals = [run for run in visible if wanted in (None, run.spec["job"])]
        is_meant = all(run.spec["created"] < last["created"] for run in rivals)
    else:
        is_meant = last["id"].startswith(wanted)
    if is_meant:
        problem = f"the state of {last['id']} is unknown: {nodeset.fold(last['members'])} cannot be reached"
        raise ClusterctlError(problem, "Try again when its nodes answer, or name another run.")


def _file(inventory: Inventory) -> Path:
    name = hashlib.sha256(os.fsencode(inventory.path.resolve())).hexdigest()[:16]
    return platformdirs.user_state_path("clusterctl") / "last-launch" / f"{name}.json"
