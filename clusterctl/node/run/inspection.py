"""What a node can tell the controller about its runs."""

from __future__ import annotations

import time
from typing import Any, TypedDict

from clusterctl.node.files import read_json
from clusterctl.node.run.record import NodeStatus, RunFolder, runs_folder

_POLL_SECONDS = 0.1


class Sighting(TypedDict):
    """One node's part of a run. `spec` leaves out the bulky parts of the plan."""

    spec: dict[str, Any]
    status: NodeStatus | None
    supervisor_alive: bool
    coordinator_alive: bool
    stop_requested: bool
    last_written: float  # Zero while ranks run, so that a sighting does not change with each line.


def list_runs() -> list[Sighting]:
    folders = sorted(runs_folder().iterdir()) if runs_folder().is_dir() else []
    return [sighting for sighting in (sight(folder.name) for folder in folders) if sighting]


def sight(run_id: str) -> Sighting | None:
    folder = RunFolder.of(run_id)
    spec = read_json(folder.spec_file)
    if not isinstance(spec, dict):
        return None
    spec["plan"] = {key: value for key, value in spec.get("plan", {}).items() if key in ("node", "ranks", "workdir")}
    # Asked before the status is read: a process that was gone by then has written its last.
    supervisor_alive, coordinator_alive = folder.is_alive("supervisor"), folder.is_alive("coordinator")
    return {
        "spec": spec,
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
