"""Keeps this node's notes of drained nodes in step with the run's status."""

from __future__ import annotations

import contextlib
import time
from typing import Mapping

from clusterctl.node.run.record import drains


class DrainNotes:
    def __init__(self, run_id: str, noted: Mapping[str, str]) -> None:
        self._run_id = run_id
        self._noted = dict(noted)

    def update(self, drained: Mapping[str, str]) -> None:
        if drained == self._noted:
            return
        before, self._noted = self._noted, dict(drained)
        with contextlib.suppress(OSError):
            notes, now = drains.read(), time.time()
            changes: dict[str, drains.Note] = {
                node: {"reason": self._reason(why), "time": now} for node, why in drained.items() if node not in before
            }
            for node in before.keys() - drained.keys():
                # Someone may have drained it since, for a reason of their own.
                if node in notes and notes[node]["reason"] == self._reason(before[node]):
                    changes[node] = {"reason": None, "time": max(now, notes[node]["time"] + 1)}
            drains.add(changes)

    def _reason(self, why: str) -> str:
        return f"{self._run_id}: {why}"
