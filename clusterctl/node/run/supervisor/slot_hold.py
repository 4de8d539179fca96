"""A supervisor's lease on its slots, which it may have to take again after a reboot."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.slots.assignment import assignment_of
from clusterctl.node.run.slots.leases import Lease, new_name

_RETRY_SECONDS = 5.0


def launch_lease(spec: Spec) -> Lease | None:
    assignment = assignment_of(spec["node_template"])
    if not assignment or not assignment["lock_file"]:
        # With no slots it holds nobody back. It lets another user's bootstrap see that the node is in use.
        with contextlib.suppress(Refusal):
            return Lease(new_name(spec["id"]), spec["id"], spec["job"], [])
        return None
    return Lease(Path(assignment["lock_file"]).stem, spec["id"], spec["job"], assignment["slots"])


class SlotHold:
    def __init__(self, spec: Spec, lease: Lease | None) -> None:
        self.problem: str | None = None
        self._spec, self._lease = spec, lease
        self._is_held = lease is not None
        self._retry_at = 0.0

    @property
    def slots(self) -> list[int]:
        return self._lease.slots if self._lease else []

    def keep(self) -> None:
        if self._lease and self._is_held:
            self._lease.renew()
        elif assignment_of(self._spec["node_template"]) and time.monotonic() >= self._retry_at:
            from clusterctl.node.run.slots.rejoining import rejoin_lease  # A launch is spared its imports.

            try:
                self._lease, self._is_held, self.problem = rejoin_lease(self._spec), True, None
            except Refusal as refusal:
                self.problem, self._retry_at = refusal.problem, time.monotonic() + _RETRY_SECONDS

    def release(self) -> None:
        if self._lease:
            self._lease.end()
        self._is_held = False
