"""One source to many targets: a page of the listing at a time, with a window of batches in flight."""

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from itertools import islice
from typing import TypeVar

from clusterctl.node.transfer import receive_calls, source
from clusterctl.node.transfer.model import BLOCK_BYTES, MAY_DIFFER, UP_TO_DATE, Entry, Piece, Trouble, pack
from clusterctl.tasks import task_group
from clusterctl.transfer.batches import Slice, batches, suppliers
from clusterctl.transfer.ends import Source, Target, TransferListener, with_deadline
from clusterctl.transfer.peers import Peers

T = TypeVar("T", str, bytes)

# Until the nodes together have needed this much, it is quicker to send it to each than to connect them to each other.
SPREAD_BYTES = 8 * 1024 * 1024
BLOCKS_IN_MEMORY = 4
_WINDOW = 32
_PAGES_AT_ONCE = 32
_MAX_ASKED = 3

Needs = dict[Target, list[tuple[Slice, Piece]]]


@contextlib.asynccontextmanager
async def keeping_alive(targets: Sequence[Target]) -> AsyncIterator[None]:
    """Keeps the targets' transfers alive, and ends them whatever happens."""

    async def renew(target: Target) -> None:
        while True:
            await asyncio.sleep(receive_calls.LEASE_SECONDS / 6)
            await target.ask(receive_calls.renew)

    renewals = [asyncio.create_task(renew(target)) for target in targets]
    try:
        yield
    finally:
        for renewal in renewals:
            renewal.cancel()
        endings = asyncio.gather(*(each.call(receive_calls.end, each.key) for each in targets), return_exceptions=True)
        with contextlib.suppress(TimeoutError):  # A node ends it by itself when the connection closes.
            await asyncio.wait_for(endings, 2)


class Engine:
    def __init__(
        self,
        origin: Source,
        targets: list[Target],
        watcher: TransferListener,
        memory: asyncio.Semaphore,
        is_dry: bool = False,
    ) -> None:
        self.peers = Peers()
        self._origin = origin
        self._targets = targets
        self._watcher = watcher
        self._memory = memory
        # The engines of a pull share the memory, and one whose node hangs must not hold it all.
        self._share = asyncio.Semaphore(BLOCKS_IN_MEMORY)
        self._is_dry = is_dry
        self._needed = 0
        self._verdicts: dict[Target, bytes] = {}
        self._unreadable: set[int] = set()
        self._handled: Counter[int] = Counter()

    def _active(self) -> list[Target]:
        return [target for target in self._targets if not target.failure]

    async def run(self) -> None:
        """Raises only if the source fails."""
        if self._watcher.wants_total and self._active():
            async for page in self._origin.pages():
                self._watcher.expect(sum(entry["size"] for entry in page["entries"]))
        async for page in self._origin.pages():
            if not self._active():
                return
            for trouble in page["troubles"]:
                self._origin.troubles.add(trouble)
            for path in page["special"]:
                self._origin.special.add((f"left out {path}, which is a socket, pipe or device", ""))
            for path in page["dangling"]:
                self._origin.dangling.add((f"the link {path} leads to nothing, at the source too", ""))
            await self._send_page(page["entries"])

    async def _send_page(self, entries: list[Entry]) -> None:
        self._verdicts, self._unreadable, self._handled = {}, set(), Counter()
        listing, limit = pack(entries), asyncio.Semaphore(_PAGES_AT_ONCE)

        async def compare(target: Target) -> None:
            async with limit:
                verdicts = await target.ask(receive_calls.compare, listing)
            self._verdicts[target] = verdicts or b""

        await asyncio.gather(*map(compare, self._active()))
        verdicts = {self._verdicts[target] for target in self._active()}
        files = [(number, entry) for number, entry in enumerate(entries) if entry["kind"] == "file"]
        wanted = [(number, entry) for number, entry in files if any(each[number] != UP_TO_DATE for each in verdicts)]
        size = sum(entry["size"] for _, entry in files)
        self._watcher.advance(size - sum(entry["size"] for _, entry in wanted))
        window = asyncio.Semaphore(_WINDOW)
        async with task_group() as group:
            for batch in batches(wanted):
                await window.acquire()
                if not self._active():
                    break
                group.create_task(self._send_batch(batch)).add_done_callback(lambda _: window.release())
        await self._end_page()

    async def _end_page(self) -> None:
        targets = self._active()
        changed = defaultdict(list)
        outcomes = await asyncio.gather(*(target.ask(receive_calls.end_page) for target in targets))
        for target, outcome in zip(targets, outcomes, strict=True):
            if outcome:
                target.receipt.changed += len(outcome["changed"])
                for path in outcome["changed"]:
                    changed[path].append(target.name)
                for trouble in outcome["troubles"]:
                    target.troubles.add(trouble)
        for path in sorted(changed):
            self._watcher.changed(path, changed[path])

    async def _send_batch(self, batch: list[Slice]) -> None:
        if self._is_dry and not any(self._may_differ(target, part) for target in self._active() for part in batch):
            digests = [(part, "") for part in batch]
        else:
            async with self._share, self._memory:
                digests = await self._from_source(source.digests, batch)
        pieces = [(part, (part.entry["path"], part.offset, part.length, digest)) for part, digest in digests]
        targets = self._active()
        lacks = await asyncio.gather(*(self._lacking(target, pieces) for target in targets))
        needs = dict(zip(targets, lacks, strict=True))
        if self._is_dry:
            for target, lacking in needs.items():
                target.receipt.from_source += sum(part.length for part, _ in lacking)
        else:
            await self._distribute(needs)
        self._watcher.advance(sum(part.length for part in batch))
        if batch[0].entry["size"] > BLOCK_BYTES:
            await self._count_block(batch[0])

    def _may_differ(self, target: Target, part: Slice) -> bool:
        return self._verdicts[target][part.number] == MAY_DIFFER

    async def _from_source(
        self, function: Callable[[list[source.Span]], list[T | Trouble]], parts: list[Slice]
    ) -> list[tuple[Slice, T]]:
        """A file that cannot be read as it was listed is left out from then on."""
        parts = [part for part in parts if part.number not in self._unreadable]
        spans = [(self._origin.locate(part.entry), part.entry["stamp"], part.offset, part.length) for part in parts]
        found = []
        answers = await with_deadline(self._origin.call)(function, spans) if spans else []
        for part, answer in zip(parts, answers, strict=True):
            if isinstance(answer, str | bytes):
                found.append((part, answer))
            elif part.number not in self._unreadable:
                self._unreadable.add(part.number)
                self._origin.troubles.add(answer)
        return found

    async def _lacking(self, target: Target, pieces: list[tuple[Slice, Piece]]) -> list[tuple[Slice, Piece]]:
        here = set()
        if uncertain := [piece for part, piece in pieces if self._may_differ(target, part)]:
            async with target.limit:
                answers = await target.ask(receive_calls.reuse, uncertain) or []
            here = {piece for piece, is_here in zip(uncertain, answers, strict=False) if is_here}
        verdicts = self._verdicts[target]
        return [(part, piece) for part, piece in pieces if verdicts[part.number] != UP_TO_DATE and piece not in here]

    async def _distribute(self, needs: Needs) -> None:
        self._needed += sum(part.length for lacking in needs.values() for part, _ in lacking)
        spreads = self._needed > SPREAD_BYTES
        holders = self.peers.in_order([target for target in needs if not needs[target]])
        order = holders + self.peers.in_order([target for target in needs if needs[target]])
        served = {target: asyncio.Event() for target in order[len(holders) :]}

        async def supply(place: int, target: Target) -> None:
            candidates = suppliers(order, len(holders), place) if spreads else ()
            for peer in islice((each for each in candidates if self.peers.may_ask(target, each)), _MAX_ASKED):
                if peer in served:
                    await served[peer].wait()
                if await self.peers.fetch(target, peer, [piece for _, piece in needs[target]]):
                    target.receipt.from_peers += sum(part.length for part, _ in needs[target])
                    break
            else:
                await self._send_directly(target, needs[target])
            served[target].set()

        await asyncio.gather(*(supply(place, target) for place, target in enumerate(order) if target in served))

    async def _send_directly(self, target: Target, lacking: list[tuple[Slice, Piece]]) -> None:
        async with target.limit, self._share, self._memory:
            if target.failure:
                return
            found = await self._from_source(source.read, [part for part, _ in lacking])
            pieces = {part.number: piece for part, piece in lacking}
            contents = [data for _, data in found]
            await target.ask(receive_calls.write, [pieces[part.number] for part, _ in found], contents)
            target.receipt.from_source += sum(map(len, contents))

    async def _count_block(self, part: Slice) -> None:
        """The last block of a large file to be done puts it in place."""
        self._handled[part.number] += part.length
        if self._handled[part.number] < part.entry["size"]:
            return
        step = receive_calls.abandon if part.number in self._unreadable else receive_calls.finish
        targets = [target for target in self._active() if self._verdicts[target][part.number] != UP_TO_DATE]
        asked = [target for target in targets if not self._is_dry or self._may_differ(target, part)]
        await asyncio.gather(*(each.ask_to_write(part.entry["size"], step, part.entry["path"]) for each in asked))
