"""Whether a failed attempt gets a successor, and on which nodes. Nothing here does I/O."""

from __future__ import annotations

from typing import Collection, Iterable, Sequence

from clusterctl.node.run.model.causes import Cause

MAX_BACKOFF_SECONDS = 60.0


def next_workers(
    workers: Sequence[str], standby: Iterable[str], fit: Collection[str], sizes: Collection[int]
) -> tuple[str, ...] | None:
    """A spare takes the place of each worker that is not fit, and the others keep theirs.

    With too few spares the gaps close, and the list is cut to the largest of the allowed sizes.
    """
    spares = (node for node in standby if node in fit and node not in workers)
    filled = [node if node in fit else next(spares, None) for node in workers]
    chosen = tuple(node for node in filled if node)
    size = max((size for size in sizes if size <= len(chosen)), default=0)
    return chosen[:size] or None


def reason_to_give_up(cause: Cause, restarts_left: int, previous: Cause | None, has_progressed: bool) -> str | None:
    if not (cause["restartable"] or cause["faults_node"]):
        return "a restart cannot mend this fault"
    if restarts_left <= 0:
        return "it has used all of its restarts"
    is_the_same = previous and cause["fingerprint"] and cause["fingerprint"] == previous["fingerprint"]
    if is_the_same and not has_progressed and not cause["faults_node"]:
        return "the same fault came again, with no progress between"
    return None


def backoff_seconds(failures_in_a_row: int) -> float:
    """No wait after the first failure, then 2 s, 4 s and so on."""
    return 0.0 if failures_in_a_row <= 1 else min(2.0 ** min(failures_in_a_row - 1, 10), MAX_BACKOFF_SECONDS)
