"""Showing once a line that many ranks print. Nothing here does I/O."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from clusterctl.runs.logs.merge import Record, Source

# Ranks drift apart by about this much while they start up.
WINDOW_SECONDS = 1.5
MAX_HELD = 300


@dataclass
class Fold:
    number: int
    arrived: float
    records: list[Record]


class Folder:
    """Holds lines for a moment, so that other ranks' equal lines can join them. Each rank's order is kept."""

    def __init__(self) -> None:
        self.held: deque[Fold] = deque()
        self._by_text: dict[bytes, deque[Fold]] = {}
        self._latest: dict[Source, int] = {}
        self._count = 0

    def add(self, record: Record, now: float) -> list[Fold]:
        """Returns the folds that nothing can join any more."""
        released = self._release_while(
            lambda oldest: record.time - oldest.records[0].time > WINDOW_SECONDS or len(self.held) >= MAX_HELD
        )
        source = record.node, record.rank
        equals = self._by_text.setdefault(record.text, deque())
        for fold in equals:
            if fold.number > self._latest.get(source, 0) and (fold.records[0].rank is None) == (record.rank is None):
                fold.records.append(record)
                break
        else:
            self._count += 1
            fold = Fold(self._count, now, [record])
            equals.append(fold)
            self.held.append(fold)
        self._latest[source] = fold.number
        return released

    def release(self, now: float) -> list[Fold]:
        return self._release_while(lambda oldest: now - oldest.arrived >= WINDOW_SECONDS)

    def _release_while(self, is_due: Callable[[Fold], bool]) -> list[Fold]:
        released = []
        while self.held and is_due(self.held[0]):
            released.append(fold := self.held.popleft())
            text = fold.records[0].text
            self._by_text[text].popleft()
            if not self._by_text[text]:
                del self._by_text[text]
        return released
