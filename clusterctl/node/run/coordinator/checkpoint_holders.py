"""Which nodes hold the checkpoint that the next attempt should resume from. Nothing here does I/O."""

from __future__ import annotations

from dataclasses import replace

from clusterctl.node.run.coordinator.state import State, checkpoint_peer


def noting_safe(state: State) -> State:
    ledger = state.attempt.ledger
    if not ledger["safe"] or not ledger["secured"]:
        return state
    return _with_own_parts(state, [at for at, serial in enumerate(ledger["secured"]["serials"]) if serial])


def noting_restore(state: State) -> State:
    """The ranks have started, so the workers have fetched it."""
    holders, workers = state.checkpoint_holders, state.attempt.workers
    if not holders or state.attempt.ledger["safe"]:
        return state
    if state.settings.restores_own and len(holders) == len(workers):
        return _with_own_parts(state, list(range(len(workers))))
    return replace(state, checkpoint_holders=(workers,)) if len(workers) > 1 else _with_own_parts(state, [0])


def _with_own_parts(state: State, node_ranks: list[int]) -> State:
    pairs = ((state.attempt.workers[at], checkpoint_peer(state, at)) for at in node_ranks)
    return replace(state, checkpoint_holders=tuple(tuple(filter(None, pair)) for pair in pairs))


def missed(state: State) -> list[str]:
    """The silent nodes that between them have every copy of some part."""
    gone = (each for each in state.checkpoint_holders if all(node in state.silent for node in each))
    return list(dict.fromkeys(node for each in gone for node in each))
