"""Where each part of a node's log can be read: on the node itself, or in the copy that another keeps."""

import asyncio
import itertools
from collections.abc import Iterable
from typing import NamedTuple, Self

from clusterctl import nodeset
from clusterctl.errors import NodeError
from clusterctl.fleet import RETRY_SECONDS, Fleet
from clusterctl.node.run.logs import log_index
from clusterctl.node.run.logs.log_index import LogIndex
from clusterctl.node.run.logs.logfile import next_series
from clusterctl.runs.status.view import RunStatus
from clusterctl.session.remote import Session


class LogSource(NamedTuple):
    holder: str
    session: Session  # The one that gave the index. Behind a later one the node may have rebooted, and have less.
    files: LogIndex

    @property
    def is_copy(self) -> bool:
        return self.files["node"] is not None

    @property
    def record(self) -> str:
        return self.files["record"]


class Span(NamedTuple):
    """A range of file numbers, and the source that has the most of each."""

    source: LogSource
    start: int
    limit: int


def by_preference(sources: Iterable[LogSource]) -> list[LogSource]:
    """The node itself, and then the copies that reach furthest."""
    return sorted(sources, key=lambda each: (not each.is_copy, each.files["sizes"][-1:]), reverse=True)


def spans_of(sources: Iterable[LogSource]) -> list[Span]:
    """A number stands for one file, of which each source has a beginning. So the longest has all of the others' lines.

    The last span ends with its supervisor's series. Another source may have more of that by the time a new one begins.
    """
    if not (ranked := by_preference(sources)):
        return []
    rotated = [range(*each.files["rotated"]) for each in ranked]
    best: dict[int, tuple[int, LogSource]] = {}
    for source in ranked:
        for number, size in source.files["sizes"]:
            if size > best.get(number, (-1,))[0] and not any(number in gone for gone in rotated):
                best[number] = size, source
    # The lines that were kept of those files are with whoever has rotated furthest.
    for gone, source in sorted(zip(rotated, ranked, strict=True), key=lambda each: -each[0].stop):
        if gone:
            best.setdefault(gone.start, (0, source))
    runs = itertools.groupby(sorted(best), key=lambda number: best[number][1])
    starts = [(source, next(numbers)) for source, numbers in runs] or [(ranked[0], 0)]
    limits = [start for _, start in starts[1:]] + [next_series(max(best, default=0))]
    return [Span(source, start, limit) for (source, _), start, limit in zip(starts, [0, *limits], limits, strict=False)]


class LogSources:
    """What the run's nodes had when they were last asked."""

    def __init__(self, fleet: Fleet, run: RunStatus) -> None:
        self.errors: dict[str, NodeError] = dict(run.unreachable)
        self._fleet = fleet
        self._run = run
        self._found: dict[str, dict[str, list[LogSource]]] = {}  # By whose log it is, and by holder.
        self._asking: dict[str, asyncio.Task[None]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for task in self._asking.values():
            task.cancel()

    async def survey(self, holders: Iterable[str] | None = None, redial: bool = False) -> None:
        """A node that did not answer before is dialled only with `redial`, and then hardly waited for."""
        names = [name for name in holders or self._run.hosts if name in self._run.hosts]
        idle = [name for name in names if name not in self._asking or self._asking[name].done()]
        silent = [name for name in idle if name in self.errors]
        for name in idle:
            if redial or name not in silent:
                self._asking[name] = asyncio.create_task(self._ask(name))
        await asyncio.gather(*(self._asking[name] for name in names if name not in self.errors))
        if redial and silent:
            await asyncio.wait([self._asking[name] for name in silent], timeout=RETRY_SECONDS)

    async def _ask(self, holder: str) -> None:
        try:
            session = await self._fleet.session(self._run.hosts[holder])
            indexes = await session.call(log_index.indexes, self._run.record_on(holder))
        except NodeError as error:
            self.errors[holder] = error
            return
        self.errors.pop(holder, None)
        for held in self._found.values():
            held.pop(holder, None)
        for index in indexes:
            held = self._found.setdefault(index["node"] or holder, {})
            held.setdefault(holder, []).append(LogSource(holder, session, index))

    @property
    def names(self) -> list[str]:
        """With the nodes that are known only by their copies."""
        return list(dict.fromkeys((*self._run.hosts, *sorted(self._found))))

    def of(self, name: str) -> list[LogSource]:
        held = self._found.get(name, {}).items()
        return by_preference(source for holder, sources in held if holder not in self.errors for source in sources)

    def in_use(self, name: str) -> list[LogSource]:
        """The node itself, and the copies that have something which it lacks."""
        used = [span.source for span in spans_of(self.of(name))]
        return [source for source in self.of(name) if not source.is_copy or source in used]

    def notices(self, names: Iterable[str]) -> list[str]:
        """Nothing is said of a copy that only adds the last lines before a power cut."""
        notices = {}
        for name in names:
            used = self.in_use(name)
            own = [each.files["first"] for each in used if not each.is_copy]
            if holders := nodeset.fold({each.holder for each in used if each.files["first"] not in own}):
                has_answered = own or (name in self._run.spec["members"] and name not in self.errors)
                why = "has lost its log" if has_answered else "cannot be read"
                notices[name] = f"{why}; using the copy on {holders}, which may lack the last lines"
        return nodeset.fold_by_text(notices)
