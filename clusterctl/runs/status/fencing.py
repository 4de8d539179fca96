"""What the nodes that answer can prove about a run on the nodes that do not. Nothing here does I/O.

docs/architecture.md has the argument, and tests/simulation.py holds the rules to it.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from clusterctl.node.run.model.timing import FENCE_SECONDS, LAST_WORDS_SECONDS
from clusterctl.node.run.record.folder import NodeStatus, RunStatus
from clusterctl.node.run.record.node_view import Sighting
from clusterctl.node.run.record.succession import Successor


@dataclass(frozen=True)
class Fence:
    silent: tuple[str, ...] = ()  # Without those that the user has declared to be off.
    seconds_left: float = 0  # Until no rank can be alive on them. Infinite if nothing limits that.
    may_be_superseded: bool = False  # It may have been restarted without the nodes that answer.
    successor: Successor | None = None  # It was, and none of the new nodes answers.


def launch_of(sighting: Sighting) -> int:
    """The latest that this node has heard of."""
    return max([sighting.get("first_attempt", 1), *(note["first_attempt"] for note in sighting.get("successors", ()))])


def precedence(sighting: Mapping[str, Any]) -> tuple[bool, int, float]:
    """Of the launches that a run's nodes have, the greatest is the run. It takes a spec too.

    A restart with --force from a stale record can repeat an earlier number.
    """
    status = sighting.get("status")
    is_working = bool(status and sighting["supervisor_alive"] and status["report"]["phase"] != "ended")
    return is_working, sighting.get("first_attempt", 1), sighting.get("launched", 0)


def nodes_concerned(spec: Mapping[str, Any], sightings: Mapping[str, Sighting]) -> list[str]:
    """Those that the run may be on: its members, and the members of any later launch that a node has heard of."""
    later = (name for note in _successors(spec, sightings) for name in note["members"])
    # While its own nodes were off, it may have been restarted from the record of one that it had left behind.
    former = () if is_quorum(_share(spec["members"], sightings)) else spec.get("former_members", ())
    return list(dict.fromkeys((*spec["members"], *later, *former)))


def _successors(spec: Mapping[str, Any], sightings: Mapping[str, Sighting]) -> list[Successor]:
    notes = (note for each in sightings.values() for note in each.get("successors", ()))
    distinct = {(note["first_attempt"], *note["members"]): note for note in notes}
    return [
        note
        for key, note in sorted(distinct.items(), reverse=True)
        if note["first_attempt"] > spec.get("first_attempt", 1)
    ]


def _share(members: Collection[str], sightings: Mapping[str, Sighting]) -> float:
    """Of the members, those that would know of any restart which had reached them."""
    return sum(name in sightings and has_stayed_up(sightings[name]) for name in members) / max(len(members), 1)


def assess(
    spec: Mapping[str, Any],
    sightings: Mapping[str, Sighting],
    statuses: Mapping[str, NodeStatus],
    told: RunStatus | None,
    unreachable: Collection[str],
) -> Fence:
    """`statuses` are those of the latest launch that any of the `sightings` has."""
    latest = max(map(launch_of, sightings.values()), default=1)
    off = {name for each in sightings.values() if launch_of(each) == latest for name in each.get("off", ())}
    if not (silent := tuple(name for name in unreachable if name not in off)):
        return Fence()
    successors = _successors(spec, sightings)
    for note in successors:
        # A launch starts only once all of its members have its record.
        if set(note["members"]) & set(silent) and not set(note["members"]) & set(sightings):
            return Fence(silent, math.inf, may_be_superseded=True, successor=note)
    share = min(_share(each["members"], sightings) for each in (spec, *successors))
    seconds = seconds_left(spec, sightings, statuses, told, silent)
    return Fence(silent, max(seconds, 0), may_be_superseded=not is_quorum(share))


def is_quorum(share: float) -> bool:
    return share > 0.5


def has_stayed_up(sighting: Sighting) -> bool:
    """A node that was off may have missed a restart with --force."""
    return not has_crashed(sighting) and not sighting.get("has_rebooted")


def has_crashed(sighting: Sighting) -> bool:
    """Then its status may not be the last that it sent."""
    if not (status := sighting["status"]) or sighting["supervisor_alive"]:
        return False
    report, run = status["report"], status["run"]
    has_left = status["gave_up"] or report["stop_grace"] is not None or (run and run["ended"]) or status.get("queue")
    return report["phase"] != "ended" or not has_left


def seconds_left(
    spec: Mapping[str, Any],
    sightings: Mapping[str, Sighting],
    statuses: Mapping[str, NodeStatus],
    told: RunStatus | None,
    silent: Collection[str],
) -> float:
    """The soonest that any one proof allows."""
    if not (beyond := [name for name in spec.get("troupe", spec["workers"]) if name in silent]):
        return 0
    if spec.get("queue") and not spec.get("admission"):
        return math.inf if spec["coordinator"] in silent and len(beyond) >= len(spec["workers"]) else 0
    timeout = spec["failure_timeout"]
    # A run whose coordinator gives out no deadlines has to miss a worker, and then get its order to halt through.
    limit = spec.get("isolation_limit", 2 * timeout + spec["stop_grace"] + 2 * LAST_WORDS_SECONDS)
    proofs = [math.inf]
    if told and told["ended"]:
        if not set(told["silent"]) & set(silent):
            return 0
        knowing = (name for name, status in statuses.items() if status["run"] and status["run"]["ended"])
        proofs += [told.get("ranks_end_in", limit) - _quiet_for(sightings[name]) for name in knowing]
    elif not can_start_an_attempt(spec, told, beyond):
        proofs += [limit - _quiet_for(sightings[name]) for name in missed_workers(spec, sightings, statuses, told)]
    if spec["coordinator"] not in silent:
        coordinator = sightings.get(spec["coordinator"])
        others = (each.get("stopped_for", 0) for each in sightings.values())
        proofs.append(timeout - (coordinator.get("stopped_for", 0) if coordinator else min(others, default=0)))
    return float(min(proofs) + FENCE_SECONDS)


def _quiet_for(sighting: Sighting) -> float:
    return max(sighting.get("quiet_for", 0), sighting.get("stopped_for", 0))


def can_start_an_attempt(spec: Mapping[str, Any], told: RunStatus | None, beyond: Collection[str]) -> bool:
    drained = told.get("drained", {}) if told else {}  # That coordinator will never use them again.
    return bool(spec.get("restarts")) and sum(name not in drained for name in beyond) >= min(spec["sizes"])


def missed_workers(
    spec: Mapping[str, Any],
    sightings: Mapping[str, Sighting],
    statuses: Mapping[str, NodeStatus],
    told: RunStatus | None,
) -> list[str]:
    """Those that the attempt cannot go on without. A coordinator does not miss one that has finished."""
    attempt, workers = (told["attempt"], told.get("workers", spec["workers"])) if told else (0, spec["workers"])

    def may_have_finished(name: str) -> bool:
        if not (status := statuses.get(name)):
            return False
        report = status["report"]
        has_forgotten = status.get("revived_in") == report["attempt"] or has_crashed(sightings[name])
        return has_forgotten or (report["all_succeeded"] and report["attempt"] >= attempt)

    return [name for name in workers if name in sightings and not may_have_finished(name)]
