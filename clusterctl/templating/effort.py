"""Bounds on the work for one value, so that variables which unfold without end are refused at once."""

import threading
from collections.abc import Hashable
from typing import Any

from clusterctl.errors import BadInput, Place
from clusterctl.templating.errors import Runaway

MAX_CHARACTERS = 64 * 1024 * 1024
MAX_VALUES = 5_000_000
MAX_DEPTH = 100
# A template costs the cube of its depth: a loop over a thousand nodes is wide and cheap, an explosion is deep.
_MAX_COST = 50_000_000


class _Effort(threading.local):
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.depth = 0
        self.cost = 0
        self.rendering: dict[Hashable, str] = {}

    def descend(self, place: Place | None = None) -> None:
        """The caller lowers `depth` again."""
        if not self.depth:
            self.cost = 0
        elif self.depth >= MAX_DEPTH:
            problem = f"variables are nested more than {MAX_DEPTH} deep"
            raise Runaway(problem, "Look for one that is defined by itself.", place)
        self.depth += 1

    def begin(self, key: Hashable, name: str, place: Place) -> None:
        if key in self.rendering:
            names = list(self.rendering.values())[list(self.rendering).index(key) :]
            raise BadInput(f"a variable is defined by itself: {' -> '.join([*names, name])}", place=place)
        if self.depth and self.cost > _MAX_COST:
            raise too_large(place)
        self.descend(place)
        self.cost += self.depth**3
        self.rendering[key] = name

    def end(self, key: Hashable) -> None:
        self.depth -= 1
        del self.rendering[key]


EFFORT = _Effort()


def bounded(value: Any) -> Any:
    """The value, unless it is huge, as `[b, b]` soon is when b is made in the same way."""
    if len(value) > MAX_CHARACTERS if isinstance(value, str) else size_of(value) > MAX_VALUES:
        raise too_large()
    return value


def size_of(value: Any, known: dict[int, int] | None = None) -> int:
    """How many values it holds, counting a part as often as it occurs."""
    if type(value) not in (list, tuple, dict):
        return len(value) if isinstance(value, list | dict) else 1  # What is lazy stays unread.
    known = {} if known is None else known
    if id(value) not in known:
        items = value.values() if isinstance(value, dict) else value
        known[id(value)] = len(items) + sum(size_of(item, known) for item in items if type(item) is not str)
    return known[id(value)]


def too_large(place: Place | None = None) -> Runaway:
    problem = f"the value would be too large: the limit is {MAX_CHARACTERS >> 20} MiB of text or {MAX_VALUES:,} items"
    return Runaway(problem, "Check its counts and widths, and look for variables that repeat one another.", place)
