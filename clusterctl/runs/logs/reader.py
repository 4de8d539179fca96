"""Reading a run's logs from all of its nodes, across dropped connections and dead nodes."""

import asyncio
import re
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import ParamSpec, TypeVar

from clusterctl import nodeset
from clusterctl.errors import BAD_PATTERN, BadInput, NodeError
from clusterctl.fleet import RETRY_SECONDS, Fleet
from clusterctl.node.run.logs import log_reader
from clusterctl.node.run.logs.logfile import LINE
from clusterctl.runs.logs.merge import Merger, Record, Sink, lines_to_skip, parse_records
from clusterctl.runs.status.log_sources import LogSource, LogSources, Span, spans_of
from clusterctl.runs.status.view import RunStatus

P = ParamSpec("P")
T = TypeVar("T")

_LONG_POLL_SECONDS = 1.0
_GLANCE_SECONDS = 0.02


@dataclass(frozen=True)
class LogQuery:
    nodes: Collection[str] | None = None
    ranks: list[int] | None = None
    tail: int | None = None
    age: float | None = None  # Measured on each node's own clock.
    since: float | None = None
    pattern: str | None = None
    first_attempt: int = 1


@dataclass
class _Position:
    selection: log_reader.Selection
    cursor: list[int]
    skip: int = 0
    caught_up: bool = False


def parse_ranks(text: str) -> list[int]:
    try:
        return [int(rank) for rank in nodeset.expand(f"[{text}]")]
    except (BadInput, ValueError):
        raise ValueError("Give ranks like 0, or 0,4-7.") from None


def checked_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except BAD_PATTERN as error:
        raise ValueError(f"It is not a regular expression: {error}.") from None
    return pattern


class LogReader:
    def __init__(
        self,
        fleet: Fleet,
        run: RunStatus,
        query: LogQuery,
        show: Sink,
        notify: Callable[[str], None],
    ) -> None:
        self._run = run
        self._query = query
        self._show = show
        self._notify = notify
        self._sources = LogSources(fleet, run)
        self._merger = Merger(())
        self._drained = asyncio.Condition()
        self._positions: dict[str, _Position] = {}
        self._spans: dict[str, list[Span]] = {}
        self._announced: set[str] = set()  # The nodes whose copies the user has been told of.

    def _is_wanted(self, name: str) -> bool:
        query, node_view = self._query, self._run.node_views.get(name)
        if self._run.attempt > 1 or self._run.spec["restarts"]:
            has_a_rank = True  # It may have had any, or may yet get one.
        else:
            is_asked_for = (
                query.ranks is None or node_view is None or not set(query.ranks).isdisjoint(node_view["ranks"])
            )
            has_a_rank = name in self._run.workers and is_asked_for
        known_as = self._run.hosts[name].name if name in self._run.hosts else name
        return has_a_rank and (query.nodes is None or known_as in query.nodes)

    async def read(self, is_live: Callable[[], bool]) -> dict[str, NodeError]:
        """To the end, and onward for as long as `is_live`. Returns the nodes whose logs are missing or cut short."""
        with self._sources:
            await self._sources.survey()
            names = list(filter(self._is_wanted, self._sources.names))
            self._merger = Merger(names)
            self._choose_spans(names)
            if (tail := self._query.tail) is not None:
                times = await asyncio.gather(*map(self._try_to_start, names))
                for name, skip in lines_to_skip(dict(zip(names, times, strict=True)), tail).items():
                    if skip:
                        self._positions[name].skip = skip
            errors = await asyncio.gather(*(self._read_node(name, is_live) for name in names))
        return {name: error for name, error in zip(names, errors, strict=True) if error}

    def _choose_spans(self, names: list[str]) -> None:
        self._spans.update({name: spans_of(self._sources.of(name)) for name in names})
        with_copies = [name for name in names if name not in self._announced and self._sources.notices([name])]
        self._announced.update(with_copies)
        for notice in self._sources.notices(with_copies):
            self._notify(notice)

    async def _try_to_start(self, name: str) -> list[float]:
        try:
            return await self._start(name) if self._spans[name] else []
        except NodeError:
            return []  # Reading tries again, and reports it.

    async def _call(self, source: LogSource, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await source.session.call(function, *args, **kwargs)
        except NodeError as error:
            self._sources.errors[source.holder] = error
            raise

    async def _start(self, name: str) -> list[float]:
        query, spans = self._query, self._spans[name]
        since = query.since if query.age is None else await self._call(spans[-1].source, log_reader.clock) - query.age
        selection: log_reader.Selection = {
            "ranks": query.ranks,
            "since": since,
            "pattern": query.pattern,
            "first_attempt": query.first_attempt if query.first_attempt > 1 else None,
        }
        cursor: list[int] | None = None
        times: list[float] = []
        for source, *files in reversed(spans) if since or query.tail is not None else ():
            wanted = query.tail and query.tail - len(times)
            start, found = await self._call(source, log_reader.find_start, source.record, selection, wanted, files)
            cursor, times = start if found or not cursor else cursor, found + times
            if cursor and len(times) == (query.tail or 0):
                break
        self._positions[name] = _Position(selection, cursor or [1, 0])
        return times

    async def _read_node(self, name: str, is_live: Callable[[], bool]) -> NodeError | None:
        was_live, is_stale = is_live(), False
        while True:
            if is_stale:
                if was_live:
                    await self._deliver(name, [], has_more=False)
                await self._sources.survey(redial=was_live)
                self._choose_spans([name])
            spans = self._spans[name]
            if not spans:
                await self._deliver(name, [], has_more=False)
                if not was_live:
                    return self._sources.errors.get(name, NodeError("the copy of its log cannot be reached"))
                await _sleep_while(is_live)
                was_live, is_stale = is_live(), True
                continue
            try:
                block, span = await self._next_block(name, _LONG_POLL_SECONDS if was_live else 0)
            except NodeError:
                await self._deliver(name, [], has_more=not was_live)
                await _sleep_while(is_live)
                is_stale = True
                continue
            if block["rotated_away"]:
                self._notify(f"{name}: some older lines have been rotated away ('log_size' in the job)")
            is_last = span is spans[-1]
            is_caught_up = is_last and block["at_end"]
            await self._deliver(name, self._unskipped(name, block), has_more=not is_caught_up)
            if is_caught_up and (not was_live or (block["finished"] and not is_live())):
                return None
            if is_last and block["finished"]:
                await _sleep_while(is_live)  # After a reboot, the node may get another supervisor.
            if not is_last and (block["at_end"] or block["at_limit"]):
                self._positions[name].cursor = [span.limit, 0]
            # The node may return, and its copy may move.
            is_stale = is_last and (block["at_limit"] or (is_caught_up and span.source.is_copy))
            was_live = is_live()

    async def _next_block(self, name: str, wait: float) -> tuple[log_reader.Block, Span]:
        if name not in self._positions:
            await self._start(name)
        position, spans = self._positions[name], self._spans[name]
        span = next((each for each in spans if position.cursor[0] < each.limit), spans[-1])
        # Until a node has said that it has caught up, the others are waiting for it.
        wait = wait if position.caught_up and span is spans[-1] else 0
        block = await self._call(
            span.source, log_reader.read, span.source.record, position.cursor, position.selection, wait, span.limit
        )
        position.cursor, position.caught_up = block["cursor"], block["at_end"] and span is spans[-1]
        return block, span

    def _unskipped(self, name: str, block: log_reader.Block) -> list[Record]:
        position = self._positions[name]
        records = parse_records(name, block["records"])
        start = 0
        while position.skip and start < len(records):
            position.skip -= records[start].kind == LINE
            start += 1
        return records[start:]

    async def _deliver(self, name: str, records: list[Record], has_more: bool) -> None:
        """Waits until they are shown, so that no more than one block a node is ever held."""
        async with self._drained:
            self._merger.add(name, records, has_more)
            if ready := self._merger.take():
                await self._show(ready)
                self._drained.notify_all()
            await self._drained.wait_for(lambda: not self._merger.holds(name))


async def _sleep_while(is_live: Callable[[], bool]) -> None:
    """Until it is time to try again."""
    deadline = time.monotonic() + RETRY_SECONDS
    while is_live() and time.monotonic() < deadline:
        await asyncio.sleep(_GLANCE_SECONDS)
