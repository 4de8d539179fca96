"""Putting several nodes' log records into one order. Nothing here does I/O."""

import bisect
import itertools
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from clusterctl.node.run.logs.logfile import LAUNCHER, LINE, PROGRESS, STEP_PARTS

# In a pipe, a bar that never ends a line still shows that the run is alive.
PIPED_PROGRESS_SECONDS = 30

_time_of = itemgetter(0)


class Record(NamedTuple):
    time: float
    node: str
    attempt: int
    rank: int | None  # None for the launcher's own output, and for a step's.
    kind: bytes
    text: bytes
    part: str | None = None  # For a step: before or after.

    @property
    def decoded(self) -> str:
        return self.text.decode(errors="backslashreplace")

    def as_json(self) -> dict[str, object]:
        described = {"node": self.node, "rank": self.rank, "attempt": self.attempt, "time": self.time}
        if self.part:
            described["step"] = self.part
        return {**described, "text": self.decoded, **({} if self.kind == LINE else {"progress": True})}


Sink = Callable[[list[Record]], Awaitable[None]]
Source = tuple[str, int | None]  # A node and a rank.


def parse_records(node: str, data: bytes) -> list[Record]:
    """The lines of one write have one beginning, which is read only once."""
    records, beginning, make = [], b"\n", tuple.__new__
    for line in data.split(b"\n")[:-1]:
        if not line.startswith(beginning):
            try:
                stamp, number, stream, kind, text = line.split(b" ", 4)
                part = stream.decode() if stream in STEP_PARTS else None
                time, attempt, rank = float(stamp), int(number), None if part or stream == LAUNCHER else int(stream)
            except ValueError:
                beginning = b"\n"
                continue  # A power cut can leave a damaged line.
            beginning = line[: (length := len(line) - len(text))]
        records.append(make(Record, (time, node, attempt, rank, kind, line[length:], part)))
    return records


class Merger:
    """By time across nodes, and never reordering one node's records.

    A node that has more to send holds back the others' later records. One that has caught up does not, so
    a quiet or lost node never delays a live line.
    """

    def __init__(self, nodes: Iterable[str]) -> None:
        self._held: dict[str, list[Record]] = {node: [] for node in nodes}
        self._has_more = set(self._held)

    def add(self, node: str, records: list[Record], has_more: bool) -> None:
        self._held[node] += records
        (self._has_more.add if has_more else self._has_more.discard)(node)

    def holds(self, node: str) -> bool:
        return bool(self._held[node])

    def take(self) -> list[Record]:
        if any(not self._held[node] for node in self._has_more):
            return []
        horizon = min((self._held[node][-1].time for node in self._has_more), default=float("inf"))
        ready = []
        for held in self._held.values():
            if count := bisect.bisect_right(held, horizon, key=_time_of):
                ready.append(held[:count])
                del held[:count]
        return ready[0] if len(ready) == 1 else sorted(itertools.chain(*ready), key=_time_of)


def lines_to_skip(times: Mapping[str, Sequence[float]], tail: int) -> dict[str, int]:
    """Given each node's last lines, how many of each to drop so that the newest `tail` of them all remain."""
    ordered = sorted(((time, node) for node, each in times.items() for time in each), key=lambda pair: pair[0])
    skip = dict.fromkeys(times, 0)
    for _, node in ordered[: max(len(ordered) - tail, 0)]:
        skip[node] += 1
    return skip


class ProgressThinner:
    """For readers that cannot redraw a progress bar. Whole lines all pass."""

    def __init__(self) -> None:
        # For each unfinished bar: when it was last shown or began, and its state if that has not been shown.
        self._bars: dict[Source, tuple[float, Record | None]] = {}

    def thin(self, records: list[Record]) -> list[Record]:
        shown = []
        for record in records:
            if record.kind == LINE:
                shown.append(record)
                if self._bars:
                    self._bars.pop((record.node, record.rank), None)
            elif record.kind == PROGRESS:
                since, _ = self._bars.get((record.node, record.rank), (record.time, None))
                is_due = record.time - since >= PIPED_PROGRESS_SECONDS
                self._bars[record.node, record.rank] = (record.time, None) if is_due else (since, record)
                shown += [record] if is_due else []
        return shown

    def rest(self) -> list[Record]:
        return [record for _, record in self._bars.values() if record]
