"""Which node is at fault when nodes lose touch with each other. Nothing here does I/O."""

from __future__ import annotations

import functools

from clusterctl.node.run.coordinator.state import State
from clusterctl.node.run.diagnosis import root_cause
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.causes import Cause

# Nodes that are cut off at one moment were last heard up to a heartbeat apart.
_AT_ONCE_SECONDS = 1.5
_ISOLATED = "it coordinates, and lost touch with all the other nodes at once"
_ISOLATED_FIX = "Check the node's network link and its load, and that the other nodes are up."


def noting_isolation(state: State, now: float) -> State:
    """When all nodes fall silent together, one fault here is likelier than one on each of them."""
    own, seconds = state.settings.coordinator, state.settings.failure_timeout / 2
    # This runs at each heartbeat, and nearly always ends at the first node.
    if any(node != own and now - at <= seconds for node, at in state.last_seen.items()):
        return state
    if not (others := {node: at for node, at in state.last_seen.items() if node != own}):
        return state
    newest = max(others.values())
    together = [node for node, at in others.items() if newest - at <= _AT_ONCE_SECONDS]
    if len(together) < 2 and own not in state.silent_for(seconds, now):
        return state
    return state.with_attempt(isolated_from={**state.attempt.isolated_from, **dict.fromkeys(together, now)})


def attributed(state: State, cause: Cause, now: float) -> Cause:
    """A node is not blamed for a silence that the coordinator's own isolation explains."""
    at = state.attempt.isolated_from.get(cause["node"] or "")
    is_silence = cause["kind"] == "node_lost" and cause["message"] != causes.REBOOTED
    if not is_silence or at is None or now - at >= state.settings.failure_timeout:
        return cause
    return {**causes.cause("node_lost", state.settings.coordinator, _ISOLATED), "fix": _ISOLATED_FIX}


def of_silence(state: State, silent: tuple[str, ...], now: float) -> list[Cause]:
    """A node whose ranks have all finished is not missed."""
    workers = (node for node in state.attempt.workers if node in silent)
    unfinished = (node for node in workers if not state.reported(node, "all_succeeded"))
    own = state.settings.coordinator
    is_alone = set(silent) == set(state.settings.members) - {own}
    doubt = [f"{own} hears no other node, so its own link may be the one at fault"] if is_alone else []
    lost = (causes.cause("node_lost", node, "its supervisor stopped answering") for node in unfinished)
    return [attributed(state, {**each, "evidence": doubt}, now) for each in lost]


def final_cause(state: State, cause: Cause, now: float) -> Cause:
    """A lost node can say what happened to it only when it is back, which is after its peers have failed."""
    failures = (each for report in state.workers_reports.values() for each in report["failures"][:1])
    losses = [each for each in failures if each["kind"] == "node_lost"]
    reboots = [each for each in losses if each["message"] == causes.REBOOTED]
    if reboots and cause["message"] == _ISOLATED:
        cause = reboots[0]
    # Every node lost touch with a coordinator that has been replaced.
    late = reboots if state.attempt.term != state.term else [attributed(state, each, now) for each in losses]
    return functools.reduce(root_cause.merged, [*of_silence(state, state.silent, now), *late], cause)
