"""Which sets of nodes may elect a coordinator, and which may keep one. Any of the first meets any of the second.

`voters` is one list of nodes, or two while they change, and then a set must be enough of both. With none, the run has
no failover: nobody can be elected, and its coordinator needs nobody's consent.
"""

from __future__ import annotations

import math
from typing import Callable, Collection, Sequence

Voters = Sequence[Sequence[str]]


def can_elect(voters: Voters, nodes: Collection[str]) -> bool:
    """More than half."""
    return bool(voters) and all(2 * sum(node in nodes for node in each) > len(each) for each in voters)


def can_decide(voters: Voters, nodes: Collection[str]) -> bool:
    """At least half, so that of two nodes, the coordinator's can go on alone."""
    return all(2 * sum(node in nodes for node in each) >= len(each) for each in voters)


def confirmed_at(voters: Voters, heard_at: Callable[[str], float]) -> float:
    """The latest time since which enough nodes to decide have been heard."""
    return min((sorted(map(heard_at, each))[len(each) // 2] for each in voters), default=math.inf)
