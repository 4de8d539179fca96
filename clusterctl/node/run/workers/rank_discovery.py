"""Finding ranks that a script of the user's started, by the variables that they were given."""

from __future__ import annotations

import time

from clusterctl.node import processes
from clusterctl.node.run.model.spec import Spec, marks_of

_EAGER_SECONDS = 60


class RankDiscovery:
    """It looks often at first and seldom later, and no more once it has found a rank."""

    def __init__(self, spec: Spec) -> None:
        self._marks = marks_of(spec)
        self._began = self._due = time.monotonic()

    def world_size(self) -> int | None:
        now = time.monotonic()
        if now < self._due:
            return None
        self._due = now + (0.2 if now - self._began < _EAGER_SECONDS else 2)
        for env in processes.environments(self._marks).values():
            # The script itself has the node's RANK and no LOCAL_RANK.
            if "LOCAL_RANK" in env and env.get("WORLD_SIZE", "").isdigit():
                self._due = float("inf")
                return int(env["WORLD_SIZE"])
        return None
