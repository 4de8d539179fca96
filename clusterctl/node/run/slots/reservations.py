"""Slots that the agent holds for a launch, until the run's supervisor has them. They are free when the agent goes."""

from __future__ import annotations

from typing import TypedDict

from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.plan import Claim
from clusterctl.node.run.slots import leases, orphans

_RESERVED: dict[str, leases.Lease] = {}


class Reservation(TypedDict):
    slots: list[int]
    lock_file: str | None


def reserve(run_id: str, job: str, claim: Claim) -> Reservation | None:
    cancel(run_id)
    orphans.free_slots()
    lease = leases.Lease(leases.new_name(run_id), run_id, job, [])
    try:
        if lease.take(claim):
            _RESERVED[run_id] = lease
            return {"slots": lease.slots, "lock_file": lease.lock_file}
    finally:
        if run_id not in _RESERVED:
            lease.end()
    return None


def cancel(run_id: str) -> None:
    if lease := _RESERVED.pop(run_id, None):
        lease.end()


def hand_over(run_id: str) -> leases.Lease:
    """The caller closes it once the supervisor holds it too."""
    if not (lease := _RESERVED.pop(run_id, None)):
        raise Refusal("the connection broke during the launch, and with it the hold on its slots", "Launch again.")
    return lease
