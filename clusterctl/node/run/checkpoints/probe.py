"""What the controller asks a node before a run starts: where the folder is, and which other nodes see it.

Each node leaves a marker file in the store. One that then finds several is on shared storage.
"""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from clusterctl.node.refusal import Refusal
from clusterctl.node.run.checkpoints.store import store_beside
from clusterctl.node.run.record.folder import RunFolder

_FIX = "Give 'checkpoints' the folder that the job saves in, somewhere that this login may write."


def leave_mark(folder: str, run_id: str, mark: str, is_bystander: bool) -> str:
    """Returns the folder's real path. The folder itself is the job's to make."""
    real = Path(os.path.realpath(folder))
    if os.path.isfile(real) and not is_bystander:
        raise Refusal(f"{folder}, the job's 'checkpoints', is not a folder", _FIX)
    store = store_beside(real, run_id)
    try:
        store.mkdir(0o700, parents=True, exist_ok=True)
        (store / f"mark-{mark}").touch()
    except OSError as error:
        if not is_bystander:  # A head may well lack the workers' disks.
            raise Refusal(f"cannot keep checkpoints in {folder}: {error.strerror}", _FIX) from None
    return str(real)


def count_marks(folder: str, run_id: str, prefix: str) -> int:
    store = store_beside(Path(folder), run_id)
    return sum(name.startswith(f"mark-{prefix}") for name in os.listdir(store)) if os.path.isdir(store) else 0


def remove_mark(folder: str, run_id: str, mark: str) -> None:
    with contextlib.suppress(OSError):
        (store_beside(Path(folder), run_id) / f"mark-{mark}").unlink()


def former_place(run_id: str) -> tuple[str, str | None, bool] | None:
    """An earlier run's working directory here, its checkpoint folder if it named one, and whether that was shared."""
    if not (spec := RunFolder.of(run_id).find_spec()):
        return None
    workdir, settings = spec["plan"]["workdir"], spec["checkpoints"]
    return (workdir, settings["folder"], settings["is_shared"]) if settings else (workdir, None, False)
