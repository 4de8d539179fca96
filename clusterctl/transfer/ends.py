"""The two ends of a transfer as the controller sees them. Either can be a node's agent or this process."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Concatenate, ParamSpec, Protocol, TypeVar

from clusterctl.errors import NodeError
from clusterctl.node.refusal import Refusal, describe_os_error
from clusterctl.node.transfer.model import Entry, Trouble
from clusterctl.node.transfer.source import Page

P = ParamSpec("P")
T = TypeVar("T")

_CALLS_AT_ONCE = 4
# A node whose disk hangs still answers SSH, and would hold the others up for ever.
_STUCK_SECONDS = 600
_SLOWEST_BYTES_PER_SECOND = 1024 * 1024


class Call(Protocol):
    def __call__(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Awaitable[T]: ...


async def call_here(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    try:
        return await asyncio.to_thread(function, *args, **kwargs)
    except Refusal as refusal:
        raise NodeError(refusal.problem, refusal.fix) from None
    except OSError as error:
        raise NodeError(describe_os_error(error)) from None


def with_deadline(call: Call, size: int = 0) -> Call:
    """`size` is how many bytes one call may have to copy or flush."""
    seconds = _STUCK_SECONDS + size // _SLOWEST_BYTES_PER_SECOND

    async def limited(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await asyncio.wait_for(call(function, *args, **kwargs), seconds)
        except TimeoutError:
            fix = "Check the disk or mount that holds the files."
            raise NodeError(f"took over {seconds} s for one step of the transfer", fix) from None

    return limited


@dataclass
class Tally:
    """Keeps the first and counts the rest, since there can be millions."""

    first: Trouble | None = None
    count: int = 0

    def add(self, trouble: Trouble) -> None:
        self.first = self.first or trouble
        self.count += 1

    def error(self) -> NodeError | None:
        more = f" (and {self.count - 1:,} more)" if self.count > 1 else ""
        return NodeError(self.first[0] + more, self.first[1]) if self.first else None


@dataclass
class Source:
    call: Call
    pages: Callable[[], AsyncIterator[Page]]
    locate: Callable[[Entry], str]
    troubles: Tally = field(default_factory=Tally)
    special: Tally = field(default_factory=Tally)
    dangling: Tally = field(default_factory=Tally)

    def warnings(self) -> list[str]:
        return [str(each.error()) for each in (self.special, self.dangling) if each.count]


@dataclass
class Receipt:
    """What became of a transfer for one node."""

    path: str = ""
    changed: int = 0
    from_source: int = 0
    from_peers: int = 0
    written_by: str | None = None

    @property
    def received(self) -> int:
        return self.from_source + self.from_peers


@dataclass(eq=False)
class Target:
    name: str
    call: Call
    address: str = ""
    receipt: Receipt = field(default_factory=Receipt)
    troubles: Tally = field(default_factory=Tally)
    failure: NodeError | None = None
    key: str = field(default_factory=lambda: secrets.token_hex(12))
    limit: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_CALLS_AT_ONCE))

    async def ask(self, function: Callable[Concatenate[str, P], T], *args: P.args, **kwargs: P.kwargs) -> T | None:
        """None once the node has failed. The error is kept in `failure`."""
        return await self.ask_to_write(0, function, *args, **kwargs)

    async def ask_to_write(
        self, size: int, function: Callable[Concatenate[str, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T | None:
        """With time to write `size` bytes."""
        try:
            return None if self.failure else await with_deadline(self.call, size)(function, self.key, *args, **kwargs)
        except NodeError as error:
            self.failure = self.failure or error
            return None


class TransferListener:
    """Receives the progress of a transfer. This one ignores it."""

    wants_total = False

    def expect(self, size: int) -> None: ...

    def advance(self, size: int) -> None: ...

    def changed(self, path: str, nodes: list[str]) -> None: ...
