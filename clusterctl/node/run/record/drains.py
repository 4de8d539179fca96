"""What this node has been told about nodes that are out of service.

A dead node can keep no note of its own, so every node keeps one about each. The newest note holds.
"""

from __future__ import annotations

import fcntl
from typing import Iterable, Mapping, TypedDict

from clusterctl.node.files import read_json, write_json
from clusterctl.node.statedir import state_dir, state_dirs

FORMAT = 1


class Note(TypedDict):
    """With no reason, the node is in service again."""

    reason: str | None
    time: float


def newest(sources: Iterable[Mapping[str, Note]]) -> dict[str, Note]:
    notes = sorted((item for source in sources for item in source.items()), key=lambda item: item[1]["time"])
    return dict(notes)


def read() -> dict[str, Note]:
    return newest((read_json(state / "drained.json") or {}).get("nodes", {}) for state in state_dirs())


def add(notes: Mapping[str, Note]) -> None:
    with open(state_dir() / "drained.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        write_json(state_dir() / "drained.json", {"format": FORMAT, "nodes": newest([read(), notes])})
