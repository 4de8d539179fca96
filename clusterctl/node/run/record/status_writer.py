"""Writing a node's status.json, which its queue agent does first, and then its supervisor."""

from __future__ import annotations

import contextlib
from typing import Any

from clusterctl.node.files import write_json
from clusterctl.node.run.model.spec import FORMAT
from clusterctl.node.run.model.status import IDLE_REPORT, NodeStatus
from clusterctl.node.run.record.folder import RunFolder

_IDLE: NodeStatus = {
    "format": FORMAT, "report": IDLE_REPORT, "run": None, "link_problem": None, "fenced_at": None, "last_contact": None,
    "respawned_in": None, "dropped_lines": 0, "slots": [], "admission": None, "queue": None, "waiting": None,
    "has_rebooted": False, "upload": None,
}  # fmt: skip


class StatusWriter:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._written: dict[str, Any] | None = None

    def write(self, **keys: Any) -> None:
        """Takes the keys of NodeStatus that differ from an idle node's, and writes only if they have changed."""
        if keys != self._written:
            with contextlib.suppress(OSError):  # With a full disk, the next call tries again.
                if keys["report"]["phase"] == "ended":
                    self._folder.reserve_file.unlink(missing_ok=True)
                write_json(self._folder.status_file, {**_IDLE, **keys})
                self._written = keys
