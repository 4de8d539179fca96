"""Taking a run's own slots again, after a reboot or after its supervisor has given them back."""

from __future__ import annotations

from pathlib import Path

from clusterctl.node.deadlines import wait_until
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.slots import orphans, queue_order
from clusterctl.node.run.slots.assignment import assignment_of
from clusterctl.node.run.slots.leases import Lease, new_name, rivals_of

# A queued run may hold them for a moment, while it finds out whether its other nodes are free.
_CLASH_SECONDS = 1.0


def rejoin_lease(spec: Spec) -> Lease:
    """The same slots, since the run's plan names their devices. It goes ahead of every ticket.

    Raises a Refusal if another run has one of them.
    """
    assignment = assignment_of(spec["node_template"])
    if not assignment or not assignment["lock_file"]:
        return Lease(new_name(spec["id"]), spec["id"], spec["job"], [])
    orphans.free_slots()
    _require_free(spec["id"], slots := assignment["slots"])
    lease = Lease(Path(assignment["lock_file"]).stem, spec["id"], spec["job"], slots)
    try:
        _require_free(spec["id"], slots)
    except Refusal:
        lease.end()
        raise
    return lease


def _require_free(run_id: str, slots: list[int]) -> None:
    def obstacle() -> str | None:
        holders: list[queue_order.Entry] = [{**entry, "ticket": None} for entry in rivals_of(run_id)]
        return queue_order.obstacle({"among": slots, "count": len(slots)}, holders)

    if not wait_until(lambda: not obstacle(), _CLASH_SECONDS) and (reason := obstacle()):
        raise Refusal(reason)
