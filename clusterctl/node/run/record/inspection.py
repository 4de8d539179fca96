"""What a node can tell the controller about its runs."""

from __future__ import annotations

import contextlib
import time
from typing import Any, TypedDict

from clusterctl.node.files import read_json
from clusterctl.node.run.model.status import Ballot, NodeStatus
from clusterctl.node.run.record import ballot_file, boot_hook, succession
from clusterctl.node.run.record.folder import RunFolder, run_paths

_POLL_SECONDS = 0.1
_BOOT_SECONDS = 600.0
_AGES = {"quiet_for": 0, "stopped_for": 0}
# A restart that has not installed its launch by then is taken to have failed.
_RESTART_SECONDS = 180
_NOT_COMMON = ("plan", "node_template", "signatures")


class Votes(TypedDict):
    """From a node's ballot, which may be newer than its status."""

    term: int
    coordinator: str | None
    decided: list[int]  # The term and the decision in which the run had these voters.
    voters: list[list[str]]


class NodeView(TypedDict):
    """One node's part of a run."""

    id: str
    record: str  # What readers ask for it by.
    node: str
    ranks: list[int]
    workdir: str
    outputs: list[str]
    first_attempt: int
    launched: float
    status: NodeStatus | None
    supervisor_alive: bool
    coordinator_alive: bool
    stop_requested: bool
    is_restarting: bool  # That was by `restart`, which should be about to start it again.
    last_written: float  # Zero while ranks run, so that a node view does not change with each line.
    successors: list[succession.Successor]
    off: list[str]  # The nodes that `stop --force` has declared to be off.
    has_rebooted: bool  # Since this launch, and with no word from a coordinator since.
    will_rejoin: bool  # It is shutting down or has just booted, and then its supervisor comes back.
    votes: Votes | None
    # These two are lower bounds, by this node's own clock.
    quiet_for: float  # Since its supervisor had the verdict, or else its last word from the coordinator.
    stopped_for: float  # Since `stop` found nothing of the run left here.


def list_runs() -> list[NodeView]:
    return [node_view for node_view in (view_of(folder.name) for folder in run_paths()) if node_view]


def common_specs(run_ids: list[str]) -> dict[str, dict[str, Any]]:
    """What is the same on all of a run's nodes. It names every one of them, so only one is asked for it."""
    specs = {run_id: RunFolder.of(run_id).find_spec() for run_id in run_ids}
    return {
        run_id: {key: value for key, value in spec.items() if key not in _NOT_COMMON}
        for run_id, spec in specs.items()
        if spec
    }


def view_of(run_id: str) -> NodeView | None:
    folder = RunFolder.of(run_id)
    if not (spec := folder.find_spec()):
        return None
    # Asked before the status is read: a process that was gone by then has written its last.
    supervisor_alive, coordinator_alive = folder.is_alive("supervisor"), folder.is_alive("coordinator")
    plan = folder.in_latest_attempt(spec)["plan"]
    status, stop = folder.status(), succession.stop_note(folder)
    first = spec["first_attempt"]
    node_view: NodeView = {
        "id": spec["id"],
        "record": run_id,
        "node": plan["node"],
        "ranks": plan["ranks"],
        "workdir": plan["workdir"],
        "outputs": plan["outputs"],
        "first_attempt": first,
        "launched": spec["launched"],
        "status": status,
        "supervisor_alive": supervisor_alive,
        "coordinator_alive": coordinator_alive,
        "stop_requested": folder.stop_file.exists(),
        "is_restarting": _is_restarting(folder),
        "last_written": 0 if folder.is_working() else _last_written(folder),
        "successors": succession.successors_of(folder, first),
        "off": stop["off"] if stop else [],
        "has_rebooted": _has_rebooted(folder) or bool(status and status["has_rebooted"]),
        "will_rejoin": not supervisor_alive and _will_rejoin(folder, status),
        "votes": votes_of(ballot_file.read(folder, spec)) if spec["has_failover"] else None,
        "quiet_for": _quiet_for(folder, status) if status and status["report"]["attempt"] >= first else 0,
        "stopped_for": max(time.time() - stop["time"], 0) if stop else 0,
    }
    return node_view


def _is_restarting(folder: RunFolder) -> bool:
    with contextlib.suppress(FileNotFoundError):
        is_recent = time.time() - folder.stop_file.stat().st_mtime < _RESTART_SECONDS
        return is_recent and bool((read_json(folder.stop_file) or {}).get("is_restart"))
    return False


def _last_written(folder: RunFolder) -> float:
    try:
        return max(path.stat().st_mtime for path in (folder.spec_file, *folder.logs.glob("*.log")))
    except FileNotFoundError:
        return 0


def _has_rebooted(folder: RunFolder) -> bool:
    return _age(folder) > time.monotonic()


def _age(folder: RunFolder) -> float:
    """Since the launch or a supervisor last wrote."""
    written = 0.0
    for path in (folder.spec_file, folder.status_file):
        with contextlib.suppress(FileNotFoundError):
            written = max(written, path.stat().st_mtime)
    return time.time() - written if written else 0


def _will_rejoin(folder: RunFolder, status: NodeStatus | None) -> bool:
    if not status or not boot_hook.exists(folder) or folder.stop_file.exists():
        return False
    if _has_rebooted(folder):
        return time.monotonic() < _BOOT_SECONDS
    return status["report"]["is_shutting_down"] and _age(folder) < _BOOT_SECONDS


def votes_of(ballot: Ballot | None) -> Votes | None:
    if not ballot or not (run := ballot["run"]):
        return None
    coordinator, decided = ballot["coordinator"] and ballot["coordinator"][0], [run["term"], run["decision"]]
    return {"term": ballot["term"], "coordinator": coordinator or None, "decided": decided, "voters": run["voters"]}


def _quiet_for(folder: RunFolder, status: NodeStatus) -> float:
    since = status["last_contact"] or status["fenced_at"]
    if status["run"] and status["run"]["ended"]:
        with contextlib.suppress(FileNotFoundError):
            since = folder.status_file.stat().st_mtime
    return max(time.time() - since, 0) if since else 0


def await_change(run_id: str, known: NodeView | None, timeout: float) -> NodeView | None:
    folder, deadline = RunFolder.of(run_id), time.monotonic() + timeout
    while True:
        stamps = _stamps(folder)
        node_view = view_of(run_id)
        if (node_view and {**node_view, **_AGES}) != (known and {**known, **_AGES}) or time.monotonic() >= deadline:
            return node_view
        while _stamps(folder) == stamps and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)


def _stamps(folder: RunFolder) -> list[object]:
    """They change with a node view, and unlike it, cost no more for a run of many nodes."""
    stamps: list[object] = [folder.is_alive("supervisor"), folder.is_alive("coordinator")]
    for path in (folder.spec_file, folder.attempt_file, folder.status_file, folder.stop_file, folder.stopped_file):
        with contextlib.suppress(OSError):
            status = path.stat()
            stamps.append((path, status.st_ino, status.st_mtime_ns, status.st_size))
    return stamps
