"""Whether a node gets every part of a checkpoint or only its own, and then which other files. No I/O."""

from __future__ import annotations

import itertools
import posixpath
from typing import Iterable, Sequence, TypedDict

from clusterctl.node.run.checkpoints import pointers
from clusterctl.node.run.checkpoints.listing import File
from clusterctl.node.run.model.checkpoints import Part
from clusterctl.node.run.model.spec import PastAttempt

# Ends of an attempt that no missing file can have caused.
_FROM_OUTSIDE = ("node_lost", "not_joined", "supervisor", "interrupted", "stopped", "waiting")


class Outcome(TypedDict):
    """What came of a node's last restore."""

    attempt: int
    node_count: int
    is_own: bool
    is_fruitless: bool  # The attempt ended here before the ranks had printed a new step or saved.


def suits_own(parts: Sequence[Part], node_count: int) -> bool:
    """Format 1 has two parts for each node, and they do not hold every file."""
    return all(part["node_count"] == node_count and part["format"] > 1 for part in parts)


def failed_own_attempt(outcomes: Iterable[Outcome], history: Iterable[PastAttempt]) -> int | None:
    """The last attempt, if it may have failed for lack of other nodes' files. One that lost a node has its reason."""
    ordered = sorted(outcomes, key=lambda each: each["attempt"])
    last = [each for each in ordered if each["attempt"] == ordered[-1]["attempt"]]
    is_fruitless = last and sum(each["is_fruitless"] for each in last) == last[0]["node_count"]
    if not is_fruitless or not any(each["is_own"] for each in last):
        return None
    explained = {past["attempt"] for past in history if past["kind"] in _FROM_OUTSIDE}
    return None if last[0]["attempt"] in explained else last[0]["attempt"]


def is_for_every_node(path: str, file: File, everywhere: list[tuple[str, bool]]) -> bool:
    """As in .gitignore, a pattern that matches a folder matches all that is in it."""
    if pointers.is_pointer(path, file) or not everywhere:
        return pointers.is_pointer(path, file)
    from clusterctl.node.transfer.source import is_excluded as matches  # Other runs are spared its imports.

    steps = itertools.accumulate(path.split("/"), posixpath.join)
    return any(matches(step, step != path, everywhere) for step in steps)
