"""Which nodes the run has lost, which of them vote, and whether those have a decision. Nothing here does I/O."""

from __future__ import annotations

from dataclasses import replace

from clusterctl.node.run.coordinator.state import State
from clusterctl.node.run.model import quorum
from clusterctl.node.run.model.status import WENT_ON_WITHOUT
from clusterctl.node.run.model.timing import quorum_limit


def numbered(state: State) -> State:
    """Each change to what a successor must know is a decision."""
    attempt = state.attempt
    verdict = state.final_verdict
    essentials = attempt.number, attempt.after_done, bool(attempt.cause), verdict, state.voters, state.lost, state.ports
    if (decided := (*essentials, state.drained)) == state.decided:
        return state
    return replace(state, decided=decided, decision=state.decision + 1)


def is_committed(state: State) -> bool:
    """So many voters have the present decision on their disks that any later coordinator will have it too."""
    return quorum.can_decide(state.voters, _synced(state))


def _synced(state: State) -> set[str]:
    current = [state.term, numbered(state).decision]
    return {node for node, report in state.reports.items() if report["synced"] == current}


def quorum_deadline(state: State) -> float:
    """From then on, the voters that have not answered may have elected someone else."""
    heard_at = quorum.confirmed_at(state.voters, lambda node: state.echoes.get(node, state.elected_at))
    return heard_at + quorum_limit(state.settings.failure_timeout)


def with_ports(state: State) -> State:
    ports = {**state.ports, **{node: each["peer_port"] for node, each in state.reports.items() if each["peer_port"]}}
    return replace(state, ports=ports)


def mark_of(state: State) -> str:
    """It tells one loss of a node from another."""
    return f"{state.term}.{state.decision}"


def updated(state: State, now: float) -> State:
    present = {node for node, at in state.last_seen.items() if now - at <= state.settings.failure_timeout}
    absent = state.settings.procs.keys() - present
    lost = {node: mark for node, mark in state.lost.items() if node in absent or state.obstacle_on(node)}
    for node in (each for each in state.settings.procs if each in absent and each not in state.lost):
        lost[node] = mark_of(state)
    drained = {node: why for node, why in state.drained.items() if why != WENT_ON_WITHOUT or node in lost}
    # This node's own disk must have the voters too, since `restart` goes by what it finds there.
    may_change = is_committed(state) and state.settings.coordinator in _synced(state)
    voters = _next_voters(state, absent) if may_change else state.voters
    return replace(state, lost=lost, drained=drained, voters=voters)


def _next_voters(state: State, absent: set[str]) -> tuple[tuple[str, ...], ...]:
    """A run that may shrink takes the votes of lost nodes away, or else it could lose only half of its nodes.

    They keep them while any nodes that can run the job are a majority anyway, as when it has few spares.
    """
    if len(state.voters) > 1:
        return state.voters[1:]
    nodes, least = state.settings.procs, min(state.settings.sizes)
    present = [node for node in nodes if node not in absent]
    kept = [*present, *(node for node in state.voters[0] if node in absent)][: max(len(present), 2 * least - 1)]
    wanted = tuple(node for node in nodes if node in kept)
    return state.voters if wanted == state.voters[0] or len(present) < least else (*state.voters, wanted)
