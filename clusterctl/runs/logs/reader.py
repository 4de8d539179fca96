"""Reading a run's logs from all of its nodes, across dropped connections."""

import asyncio
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from clusterctl import nodeset
from clusterctl.errors import BAD_PATTERN, BadInput, NodeError
from clusterctl.fleet import RETRY_SECONDS, Fleet
from clusterctl.node.run.logs import log_reader
from clusterctl.node.run.logs.logfile import LINE
from clusterctl.runs.logs.merge import Merger, Record, Sink, lines_to_skip, parse_records
from clusterctl.runs.status.view import RunStatus

_LONG_POLL_SECONDS = 1.0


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
        self._fleet = fleet
        self._run = run
        self._query = query
        self._show = show
        self._notify = notify
        self._names = [name for name in run.hosts if self._is_wanted(name)]
        self._merger = Merger(self._names)
        self._drained = asyncio.Condition()
        self._positions: dict[str, _Position] = {}

    def _is_wanted(self, name: str) -> bool:
        query, node_view = self._query, self._run.node_views.get(name)
        if self._run.attempt > 1 or self._run.spec["restarts"]:
            has_a_rank = True  # It may have had any, or may yet get one.
        else:
            is_asked_for = (
                query.ranks is None or node_view is None or not set(query.ranks).isdisjoint(node_view["ranks"])
            )
            has_a_rank = name in self._run.workers and is_asked_for
        return has_a_rank and (query.nodes is None or self._run.hosts[name].name in query.nodes)

    async def read(self, is_live: Callable[[], bool]) -> dict[str, NodeError]:
        """To the end, and onward for as long as `is_live`. Returns the nodes whose logs are missing or cut short."""
        tail = self._query.tail
        if tail is not None:
            reachable = [name for name in self._names if name not in self._run.unreachable]
            times = await asyncio.gather(*map(self._try_to_start, reachable))
            for name, skip in lines_to_skip(dict(zip(reachable, times, strict=True)), tail).items():
                if skip:
                    self._positions[name].skip = skip
        errors = await asyncio.gather(*(self._read_node(name, is_live) for name in self._names))
        return {name: error for name, error in zip(self._names, errors, strict=True) if error}

    async def _try_to_start(self, name: str) -> list[float]:
        try:
            return await self._start(name)
        except NodeError:
            return []  # Reading tries again, and reports it.

    async def _start(self, name: str) -> list[float]:
        query = self._query
        session = await self._fleet.session(self._run.hosts[name])
        since = query.since if query.age is None else await session.call(log_reader.clock) - query.age
        selection: log_reader.Selection = {
            "ranks": query.ranks,
            "since": since,
            "pattern": query.pattern,
            "first_attempt": query.first_attempt if query.first_attempt > 1 else None,
        }
        cursor, times = await session.call(log_reader.find_start, self._run.record_on(name), selection, query.tail)
        self._positions[name] = _Position(selection, cursor)
        return times

    async def _read_node(self, name: str, is_live: Callable[[], bool]) -> NodeError | None:
        error = self._run.unreachable.get(name)
        while True:
            if error:
                await self._deliver(name, [], has_more=False)
                if not is_live():
                    return error
                await asyncio.sleep(RETRY_SECONDS)
            try:
                was_live = is_live()
                block = await self._next_block(name, _LONG_POLL_SECONDS if was_live else 0)
                error = None
            except NodeError as failure:
                error = failure
                continue
            if block["rotated_away"]:
                self._notify(f"{name}: some older lines have been rotated away ('log_size' in the job)")
            await self._deliver(name, self._unskipped(name, block), has_more=not block["at_end"])
            if block["finished"] or (block["at_end"] and not was_live):
                return None

    async def _next_block(self, name: str, wait: float) -> log_reader.Block:
        if name not in self._positions:
            await self._start(name)
        position = self._positions[name]
        session = await self._fleet.session(self._run.hosts[name])
        # Until a node has said that it has caught up, the others are waiting for it.
        wait = wait if position.caught_up else 0
        block = await session.call(
            log_reader.read, self._run.record_on(name), position.cursor, position.selection, wait
        )
        position.cursor, position.caught_up = block["cursor"], block["at_end"]
        return block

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
