"""Counting the versions of each kind of entry on one node, so that its saves can be matched with others'. No I/O."""

from __future__ import annotations

from clusterctl.node.run.checkpoints import names
from clusterctl.node.run.checkpoints.names import Entry, Numbers
from clusterctl.node.run.model.checkpoints import Version

_INTERVAL_SAMPLES = 4


class VersionCounter:
    def __init__(self, ranks: int) -> None:
        self.by_kind: dict[str, Version] = {}  # A version is replaced and never changed, since saves hold on to them.
        self._ranks = ranks
        self._first: dict[str, float] = {}
        self._times: dict[str, list[float]] = {}
        self._newest: dict[str, tuple[int, Numbers]] = {}  # How often the numbers began again, and the last ones.

    def is_newest(self, entry: Entry) -> bool:
        return self._newest.get(entry.kind, (0, ()))[1] == entry.numbers

    def since_last(self, kind: str, at: float) -> float:
        return at - self._times[kind][-1] if kind in self._times else float("inf")

    def is_too_fast(self, kind: str, at: float, scan_gap: float) -> bool:
        """Whether, at this rate, a version can have come and gone in the time between two scans."""
        return self.since_last(kind, at) < 2 * scan_gap

    def interval(self, kind: str) -> float:
        times = self._times.get(kind, [])
        return min((later - earlier for earlier, later in zip(times, times[1:])), default=0.0)

    def count(self, entry: Entry, at: float, is_status_file: bool) -> None:
        kind, before = entry.kind, self.by_kind.get(entry.kind)
        self._times[kind] = [*self._times.get(kind, [])[1 - _INTERVAL_SAMPLES :], at]
        self.by_kind[kind] = {
            "numbers": self._numbers(entry),
            "count": before["count"] + 1 if before else 1,
            "is_count_sure": not before or before["is_count_sure"],
            "time": round(at - self._first.setdefault(kind, at), 3),
            "interval": round(self.interval(kind), 3),
            "is_major": bool(before and before["is_major"]),
            "is_shard": bool(before and before["is_shard"]),
            "is_status_file": is_status_file,
        }

    def renumber(self, entry: Entry, at: float) -> None:
        """For another piece of the same version."""
        self._times[entry.kind][-1] = at
        self.by_kind[entry.kind] = {**self.by_kind[entry.kind], "numbers": self._numbers(entry)}

    def doubt(self, kind: str) -> None:
        """A version may have gone unseen, so neither the count nor the interval is known."""
        self.by_kind[kind] = {**self.by_kind[kind], "is_count_sure": False, "interval": 0.0}

    def classify(self, kind: str, is_major: bool, is_shard: bool) -> None:
        version = self.by_kind[kind]
        is_major, is_shard = is_major or version["is_major"], is_shard or version["is_shard"]
        self.by_kind[kind] = {**version, "is_major": is_major, "is_shard": is_shard}

    def forget(self, kind: str) -> None:
        for table in (self.by_kind, self._first, self._times):
            table.pop(kind, None)

    def _numbers(self, entry: Entry) -> list[int]:
        """With the count of their restarts in front, so that no two saves have the same."""
        restarts, before = self._newest.get(entry.kind, (0, ()))
        restarts += entry.numbers < before
        self._newest[entry.kind] = restarts, entry.numbers
        is_unsure = not entry.is_checkpoint and names.may_be_rank(entry.numbers, self._ranks)
        return [restarts, *entry.numbers] if entry.numbers and not is_unsure else []
