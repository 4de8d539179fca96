"""How an elected coordinator carries on from the status that its predecessor left. Nothing here does I/O."""

from __future__ import annotations

import math
from dataclasses import replace

from clusterctl.node.run.checkpoints.ledger import EMPTY
from clusterctl.node.run.coordinator.state import Attempt, State, first_state
from clusterctl.node.run.diagnosis import root_cause
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.model.status import ElectionResult

# For the nodes to find the new coordinator, before those that have not are counted as lost.
_GATHER_SECONDS = 2.0


def inherited_state(spec: Spec, node: str, election: ElectionResult, now: float, wall_clock: float) -> State:
    run = election["run"]
    attempt = Attempt(
        run["attempt"],
        tuple(run["workers"]),
        term=run["attempt_term"],
        cause=run["cause"] if run["has_failed"] else None,
        ledger={**EMPTY, "newest": run["checkpoint"], "safe": run["safe_checkpoint"]},
        after_done=run["after_done"],
    )
    state = first_state(spec, now)
    return replace(
        state,
        settings=replace(state.settings, coordinator=node),
        attempt=attempt,
        phase="taking_over",
        grace=0,
        term=election["term"],
        predecessor=run["coordinator"],
        old_ranks_gone_at=now + election["fence_seconds"],
        # Once the fence has passed, a node that has not been heard can have no ranks.
        last_seen=dict.fromkeys(spec["members"], -math.inf),
        voters=tuple(map(tuple, run["voters"])),
        lost=run["lost"],
        ports=run["ports"],
        checkpoint_holders=tuple(map(tuple, run["checkpoint_holders"])),
        started_at=run["started"] and run["started"] - wall_clock + now,
        verdict=run["verdict"],
        not_restarted=run["not_restarted"],
        history=tuple(run["history"]),
        earlier_cause=None if run["has_failed"] else run["cause"],
        drained=run["drained"],
        longest_pause=run["longest_pause"],
        furthest_step=run["furthest_step"],
        attempts_without_progress=run["attempts_without_progress"],
    )


def is_complete(state: State, now: float) -> bool:
    """No rank of an earlier term can be alive, except on nodes that now answer to this coordinator."""
    has_all = state.reports.keys() >= state.settings.procs.keys()
    return has_all or now >= max(state.old_ranks_gone_at, state.elected_at + _GATHER_SECONDS)


def cause_of(state: State) -> Cause:
    """Of the end of the attempt that the predecessor was running."""
    failures = {node: each["failures"][0] for node, each in state.workers_reports.items() if each["failures"]}
    own = [each for each in failures.values() if each["message"] != causes.LOST_TOUCH]
    # The others' ranks were killed for its loss, or fell over it.
    first = [each for each in own if each["node"] == state.predecessor]
    loss = causes.cause("node_lost", state.predecessor, "the coordinator stopped answering")
    found = root_cause.likeliest([*first, loss, *own])
    assert found
    return found
