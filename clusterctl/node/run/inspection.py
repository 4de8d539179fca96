"""What a node can tell the controller about its runs."""

from __future__ import annotations

import time
from typing import Any, TypedDict

from clusterctl.node.files import read_json
from clusterctl.node.run.record import NodeStatus, RunFolder, runs_folder

_POLL_SECONDS = 0.1


class Sighting(TypedDict):
    """One node's part of a run."""

    id: str
    node: str
    ranks: list[int]
    workdir: str
    status: NodeStatus | None
    supervisor_alive: bool
    coordinator_alive: bool
    stop_requested: bool
    last_written: float  # Zero while ranks run, so that a sighting does not change with each line.


def list_runs() -> list[Sighting]:
    folders = sorted(runs_folder().iterdir()) if runs_folder().is_dir() else []
    return [sighting for sighting in (sight(folder.name) for folder in folders) if sighting]


def common_specs(run_ids: list[str]) -> dict[str, dict[str, Any]]:
    """What is the same on all of a run's nodes. It names every one of them, so only one is asked for it."""
    specs = {run_id: read_json(RunFolder.of(run_id).spec_file) for run_id in run_ids}
    return {run_id: {key: spec[key] for key in spec if key != "plan"} for run_id, spec in specs.items() if spec}


def sight(run_id: str) -> Sighting | None:
    folder = RunFolder.of(run_id)
    spec = read_json(folder.spec_file)
    if not isinstance(spec, dict):
        return None
    # Asked before the status is read: a process that was gone by then has written its last.
    supervisor_alive, coordinator_alive = folder.is_alive("supervisor"), folder.is_alive("coordinator")
    return {
        "id": run_id,
        "node": spec["plan"]["node"],
        "ranks": spec["plan"]["ranks"],
        "workdir": spec["plan"]["workdir"],
        "status": read_json(folder.status_file),
        "supervisor_alive": supervisor_alive,
        "coordinator_alive": coordinator_alive,
        "stop_requested": folder.stop_file.exists(),
        "last_written": 0 if folder.is_working() else _last_written(folder),
    }


def _last_written(folder: RunFolder) -> float:
    try:
        return max(path.stat().st_mtime for path in (folder.spec_file, *folder.logs.glob("*.log")))
    except FileNotFoundError:
        return 0


def await_change(run_id: str, known: Sighting | None, timeout: float) -> Sighting | None:
    deadline = time.monotonic() + timeout
    while (sighting := sight(run_id)) == known and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return sighting
