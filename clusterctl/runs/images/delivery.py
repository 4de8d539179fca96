"""Sending an image's file to nodes, through folders that last only as long as the work."""

import asyncio
import contextlib
import posixpath
import stat
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Self, TypeVar

from clusterctl import nodeset
from clusterctl.errors import ClusterctlError
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.inventory.model import Node
from clusterctl.node.images import scratch
from clusterctl.node.images.engines import Engine
from clusterctl.session.remote import Session
from clusterctl.transfer.ends import Call, TransferListener, call_here
from clusterctl.transfer.listing import tree_source
from clusterctl.transfer.push import spread
from clusterctl.units import format_size

T = TypeVar("T")

_QUIET_SECONDS = 10
_CLEANUP_SECONDS = 10


class Progress(TransferListener):
    """A line now and then, which suits a log as well as a terminal."""

    def __init__(self, say: Callable[[str], None], size: int = 0) -> None:
        self._say, self._size = say, size
        self._done = 0
        self._printed_at = time.monotonic()

    def advance(self, size: int) -> None:
        self._done += size
        self.reach(100 * self._done // max(self._size, 1))

    def reach(self, percent: int) -> None:
        if time.monotonic() - self._printed_at >= _QUIET_SECONDS:
            self._printed_at = time.monotonic()
            self._say(f"  {percent}%")


class Delivery:
    def __init__(
        self, fleet: Fleet, engines: Mapping[str, Engine], parent: str | None, say: Callable[[str], None]
    ) -> None:
        self.fleet, self.engines, self.say = fleet, engines, say
        self._parent = parent
        self._folders: dict[str, tuple[Session, str]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        removals = (session.call(scratch.remove, folder) for session, folder in self._folders.values())
        with contextlib.suppress(TimeoutError):  # A node removes it by itself when the connection closes.
            await asyncio.wait_for(asyncio.gather(*removals, return_exceptions=True), _CLEANUP_SECONDS)

    async def on_each(self, nodes: Sequence[Node], work: Callable[[Session, Engine], Awaitable[T]]) -> dict[str, T]:
        results = await self.fleet.each(nodes, lambda session: work(session, self.engines[session.node.name]))
        return results.require_all()

    async def on(self, node: Node, work: Callable[[Session, Engine], Awaitable[T]]) -> T:
        return (await self.on_each([node], work))[node.name]

    async def folder(self, session: Session) -> str:
        if session.node.name not in self._folders:
            self._folders[session.node.name] = session, await session.call(scratch.make, self._parent)
        return self._folders[session.node.name][1]

    async def require_room(self, nodes: Sequence[Node], in_folder: int, in_store: int) -> None:
        async def check(session: Session, engine: Engine) -> None:
            await session.call(scratch.require_room, {await self.folder(session): in_folder, engine["store"]: in_store})

        await self.on_each(nodes, check)

    async def send(self, holder: Node | None, path: str, size: int, nodes: Sequence[Node]) -> dict[str, str]:
        """From a node, or else from this machine. Gives the file's path on each."""
        # An engine unpacks the whole file before it stores the layers.
        await self.require_room(nodes, size, 2 * size)
        origin = holder.name if holder else "this machine"
        self.say(f"Sending {format_size(size)} from {origin} to {nodeset.fold(node.name for node in nodes)} ...")

        async def destination(session: Session) -> tuple[Call, str, str]:
            # The holder takes part as one that has the file already, which makes it a peer of the others.
            there = path if session.node == holder else posixpath.join(await self.folder(session), "image")
            return session.call, *posixpath.split(there)

        source = tree_source((await self.fleet.session(holder)).call if holder else call_here, path, [], [])
        targets = [holder, *nodes] if holder else nodes
        report = await spread(
            self.fleet, targets, destination, lambda _: source, stat.S_IFREG | 0o600, Progress(self.say, size)
        )
        for warning in report.warnings:
            self.say(f"warning: {warning}")
        if report.trouble:
            raise ClusterctlError(report.trouble.problem, report.trouble.fix, holder.name if holder else None)
        if report.errors:
            raise NodesFailed(report.errors)
        if from_peers := sum(receipt.from_peers for receipt in report.receipts.values()):
            self.say(f"The nodes passed {format_size(from_peers)} of it to each other.")
        return {node.name: report.receipts[node.name].path for node in nodes}
