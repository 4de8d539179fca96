"""What the nodes that answer can prove about a run on the nodes that do not. Nothing here does I/O.

docs/architecture.md has the argument, and tests/simulation.py holds the rules to it.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from clusterctl.node.run.model import quorum
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.model.status import CoordinatorStatus, NodeStatus
from clusterctl.node.run.model.timing import FENCE_SECONDS, quorum_limit
from clusterctl.node.run.record.inspection import NodeView
from clusterctl.node.run.record.succession import Successor


@dataclass(frozen=True)
class Fence:
    silent: tuple[str, ...] = ()  # Without those that the user has declared to be off.
    seconds_left: float = 0  # Until no rank can be alive on them. Infinite if nothing limits that.
    may_be_superseded: bool = False  # It may have been restarted without the nodes that answer.
    successor: Successor | None = None  # It was, and none of the new nodes answers.


def launch_of(node_view: NodeView) -> int:
    """The first attempt of the latest launch that this node knows of."""
    return max([node_view["first_attempt"], *(note["first_attempt"] for note in node_view["successors"])])


def precedence(node_view: Mapping[str, Any]) -> tuple[bool, int, float]:
    """Of the launches that a run's nodes have, the greatest is the run. It takes a spec too.

    A restart with --force from a stale record can repeat an earlier number.
    """
    status = node_view.get("status")
    is_working = bool(status and node_view["supervisor_alive"] and status["report"]["phase"] != "ended")
    return is_working, node_view["first_attempt"], node_view["launched"]


def nodes_concerned(spec: Spec, node_views: Mapping[str, NodeView]) -> list[str]:
    """Those that the run may be on: its members, and the members of any later launch that a node knows of."""
    later = (name for note in _successors(spec, node_views) for name in note["members"])
    # While its own nodes were off, it may have been restarted from the record of one that it had left behind.
    former = () if is_quorum(_share(spec["members"], node_views)) else spec["former_members"]
    return list(dict.fromkeys((*spec["members"], *later, *former)))


def _successors(spec: Spec, node_views: Mapping[str, NodeView]) -> list[Successor]:
    notes = (note for each in node_views.values() for note in each["successors"])
    distinct = {(note["first_attempt"], *note["members"]): note for note in notes}
    return [
        note for key, note in sorted(distinct.items(), reverse=True) if note["first_attempt"] > spec["first_attempt"]
    ]


def _share(members: Collection[str], node_views: Mapping[str, NodeView]) -> float:
    """Of the members, those that would know of any restart which had reached them."""
    return sum(name in node_views and has_stayed_up(node_views[name]) for name in members) / max(len(members), 1)


def assess(
    spec: Spec,
    node_views: Mapping[str, NodeView],
    statuses: Mapping[str, NodeStatus],
    overall: CoordinatorStatus | None,
    unreachable: Collection[str],
) -> Fence:
    """`statuses` are those of the latest launch that any of the `node_views` has."""
    latest = max(map(launch_of, node_views.values()), default=1)
    off = {name for each in node_views.values() if launch_of(each) == latest for name in each["off"]}
    if not (silent := tuple(name for name in unreachable if name not in off)):
        return Fence()
    successors = _successors(spec, node_views)
    for note in successors:
        # A launch starts only once all of its members have its record.
        if set(note["members"]) & set(silent) and not set(note["members"]) & set(node_views):
            return Fence(silent, math.inf, may_be_superseded=True, successor=note)
    share = min(_share(each["members"], node_views) for each in (spec, *successors))
    seconds = seconds_left(spec, node_views, statuses, overall, silent)
    return Fence(silent, max(seconds, 0), may_be_superseded=not is_quorum(share))


def is_quorum(share: float) -> bool:
    return share > 0.5


def has_stayed_up(node_view: NodeView) -> bool:
    """A node that was off may have missed a restart with --force."""
    return not has_crashed(node_view) and not node_view["has_rebooted"]


def has_crashed(node_view: NodeView) -> bool:
    """Then its status may not be the last that it sent."""
    if not (status := node_view["status"]) or node_view["supervisor_alive"]:
        return False
    report, run = status["report"], status["run"]
    has_left = status["fenced_at"] or report["stop_grace"] is not None or (run and run["ended"]) or status["queue"]
    return report["phase"] != "ended" or not has_left


def seconds_left(
    spec: Spec,
    node_views: Mapping[str, NodeView],
    statuses: Mapping[str, NodeStatus],
    overall: CoordinatorStatus | None,
    silent: Collection[str],
) -> float:
    """The soonest that any one proof allows."""
    if not (beyond := [name for name in spec["compute_nodes"] if name in silent]):
        return 0
    if spec["queue"] and not spec["admission"]:
        return math.inf if spec["coordinator"] in silent and len(beyond) >= len(spec["workers"]) else 0
    timeout = spec["failure_timeout"]
    limit = spec["isolation_limit"]
    proofs = [math.inf]
    if overall and overall["ended"]:
        if not set(overall["silent"]) & set(silent):
            return 0
        knowing = (name for name, status in statuses.items() if status["run"] and status["run"]["ended"])
        proofs += [
            (limit if overall["ranks_end_in"] is None else overall["ranks_end_in"]) - _quiet_for(node_views[name])
            for name in knowing
        ]
    elif not can_start_an_attempt(spec, overall, beyond):
        proofs += [limit - _quiet_for(node_views[name]) for name in missed_workers(spec, node_views, statuses, overall)]
    if spec["has_failover"]:
        proofs.append(_by_votes(spec, {name: node_views[name] for name in statuses}))
    elif spec["coordinator"] not in silent:
        coordinator = node_views.get(spec["coordinator"])
        others = (each["stopped_for"] for each in node_views.values())
        proofs.append(timeout - (coordinator["stopped_for"] if coordinator else min(others, default=0)))
    return float(min(proofs) + FENCE_SECONDS)


def _by_votes(spec: Spec, node_views: Mapping[str, NodeView]) -> float:
    """Stopping the nodes that answer is like an election that they win, if they are enough for one."""
    if not (votes := {name: each["votes"] for name, each in node_views.items() if each["votes"]}):
        return math.inf
    voters = max(votes.values(), key=lambda each: each["decided"])["voters"] or [list(spec["compute_nodes"])]
    limit = quorum_limit(spec["failure_timeout"])
    if quorum.can_elect(voters, votes):
        return limit - min(_quiet_for(node_views[name]) for name in votes)
    # Exactly half are enough to keep the others from electing anyone, so then they must have the coordinator.
    newest = max(votes.values(), key=lambda each: (each["term"], bool(each["coordinator"])))
    if quorum.can_decide(voters, votes) and newest["coordinator"] in votes:
        return limit - min(node_views[name]["stopped_for"] for name in votes)
    return math.inf


def _quiet_for(node_view: NodeView) -> float:
    return max(node_view["quiet_for"], node_view["stopped_for"])


def can_start_an_attempt(spec: Spec, overall: CoordinatorStatus | None, beyond: Collection[str]) -> bool:
    # With no failover, the coordinator will never use them again.
    drained = overall["drained"] if overall and not spec["has_failover"] else {}
    return bool(spec["restarts"]) and sum(name not in drained for name in beyond) >= min(spec["sizes"])


def missed_workers(
    spec: Spec,
    node_views: Mapping[str, NodeView],
    statuses: Mapping[str, NodeStatus],
    overall: CoordinatorStatus | None,
) -> list[str]:
    """Those that the attempt cannot go on without. A coordinator does not miss one that has finished."""
    attempt, workers = (overall["attempt"], overall["workers"]) if overall else (0, spec["workers"])

    def may_have_finished(name: str) -> bool:
        if not (status := statuses.get(name)):
            return False
        report = status["report"]
        has_forgotten = status["respawned_in"] == report["attempt"] or has_crashed(node_views[name])
        return has_forgotten or (report["all_succeeded"] and report["attempt"] >= attempt)

    return [name for name in workers if name in node_views and not may_have_finished(name)]
