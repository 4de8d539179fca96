"""What a node is told about a run after its own supervisor has gone: that it was stopped, or restarted.

A launch is known by the number of its first attempt.
"""

from __future__ import annotations

import contextlib
import fcntl
import time
from typing import Iterator, TypedDict

from clusterctl.node.files import read_json, write_json
from clusterctl.node.run.model.spec import FORMAT
from clusterctl.node.run.record.folder import RunFolder


class Successor(TypedDict):
    """A launch that is later than the one which this node has."""

    first_attempt: int
    members: list[str]


class StopNote(TypedDict):
    time: float
    off: list[str]  # The nodes that the user has declared to be off.


@contextlib.contextmanager
def locked(folder: RunFolder) -> Iterator[None]:
    """Held while the node's latest launch is compared and changed."""
    with open(folder.path / "launch.lock", "w") as lock:
        with contextlib.suppress(OSError):  # A Slurm run's record may be on a Lustre mount that has no locks.
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def successors_of(folder: RunFolder, first_attempt: int) -> list[Successor]:
    """Oldest first. A claim may come to nothing, so a later one does not replace it."""
    notes: list[Successor] = (read_json(folder.successors_file) or {}).get("successors", [])
    return [note for note in notes if note["first_attempt"] > first_attempt]


def _installed(folder: RunFolder) -> int:
    return spec["first_attempt"] if (spec := folder.find_spec()) else 1


def latest_launch(folder: RunFolder) -> int:
    installed = _installed(folder)
    return max([installed, *(note["first_attempt"] for note in successors_of(folder, installed))])


def claim(run_id: str, expected: list[list[int]], successor: Successor) -> bool:
    """Note the successor, if this node's installed launch and its latest are one of the expected pairs."""
    folder = RunFolder.of(run_id)
    with locked(folder):
        if [installed := _installed(folder), latest_launch(folder)] not in expected:
            return False
        write_json(
            folder.successors_file, {"format": FORMAT, "successors": [*successors_of(folder, installed), successor]}
        )
    return True


def dismiss(run_id: str, launch: int) -> None:
    """Has the supervisor of this launch, which is over, exit."""
    folder = RunFolder.of(run_id)
    with locked(folder):
        if _installed(folder) == launch:
            folder.stop_file.touch()


def stop_note(folder: RunFolder) -> StopNote | None:
    note = read_json(folder.stopped_file)
    if not note or note["first_attempt"] != latest_launch(folder):
        return None
    return {"time": note["time"], "off": note["off"]}


def note_stop(run_id: str, off: list[str]) -> None:
    """Nothing of the run is left here. The first such time is kept, since the fence counts from it."""
    folder = RunFolder.of(run_id)
    if folder.is_alive("supervisor") or folder.is_alive("coordinator"):
        return
    note = stop_note(folder) or {"time": time.time(), "off": []}
    launch = {"format": FORMAT, "first_attempt": latest_launch(folder)}
    write_json(folder.stopped_file, {**launch, "time": note["time"], "off": sorted({*note["off"], *off})})
