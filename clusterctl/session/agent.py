"""The controller's end of one agent: many calls in flight over one stream."""

import asyncio
import contextlib
import itertools
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from importlib.util import MAGIC_NUMBER
from typing import Any, ParamSpec, Protocol, Self, TypeVar, cast

from clusterctl.errors import NodeError, Unreachable
from clusterctl.node import wire
from clusterctl.session import shipping, startup

P = ParamSpec("P")
T = TypeVar("T")

START_TIMEOUT = 60
MAX_LOGIN_NOISE = 256 * 1024
_READ_SIZE = 1024 * 1024
_GREETING_SIZE = len(wire.READY + MAGIC_NUMBER)

Listener = Callable[[str, str], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


class Stream(Protocol):
    async def read(self, most: int) -> bytes: ...
    async def write(self, data: bytes) -> None: ...
    async def complaints(self) -> bytes: ...
    async def close(self) -> None: ...


class Agent:
    def __init__(self, stream: Stream, runs_our_bytecode: bool) -> None:
        self._stream = stream
        self._runs_our_bytecode = runs_our_bytecode
        self._shipped: frozenset[str] = frozenset()
        self._to_ship: frozenset[str] = frozenset()
        self._ids = itertools.count()
        self._waiting: dict[int, tuple[asyncio.Future[dict[str, Any]], Listener | None]] = {}
        self._reader = asyncio.create_task(self._read_replies())

    @classmethod
    async def start(cls, launch: Callable[[str], Awaitable[Stream]], sudo_user: str | None = None) -> Self:
        """`launch` runs the stub so that it prints the given marker."""
        marker = f"clusterctl-{secrets.token_hex(8)}"
        stream = await launch(marker)
        seen = b""
        try:
            async with asyncio.timeout(START_TIMEOUT):
                # Whatever comes before the marker was printed by the user's shell.
                while f"{marker}\n".encode() not in seen and len(seen) < MAX_LOGIN_NOISE:
                    if not (data := await stream.read(_READ_SIZE)):
                        break
                    seen += data
        except TimeoutError:
            seen += f"\n(still waiting after {START_TIMEOUT} s)".encode()
        if f"{marker}\n".encode() not in seen:
            seen += await stream.complaints()
            await stream.close()
            raise startup.explain_failure(seen.decode(errors="replace"), sudo_user)
        await stream.write(shipping.core())
        # The stub reads through a buffer, which would swallow a request sent before it has finished.
        greeting = b""
        while len(greeting) < _GREETING_SIZE and (data := await stream.read(_GREETING_SIZE - len(greeting))):
            greeting += data
        if not greeting.startswith(wire.READY):
            said = await stream.complaints()
            await stream.close()
            raise startup.explain_failure(said.decode(errors="replace"), sudo_user)
        return cls(stream, runs_our_bytecode=greeting.endswith(MAGIC_NUMBER))

    @property
    def is_closed(self) -> bool:
        return self._reader.done()

    @staticmethod
    @contextlib.contextmanager
    def listening(listener: Listener) -> Iterator[None]:
        """For what the calls made within it tell before they answer."""
        token = _listener.set(listener)
        try:
            yield
        finally:
            _listener.reset(token)

    def needs(self, function: Callable[..., Any]) -> None:
        """Its code goes with the next call."""
        self._to_ship |= shipping.files_for(function.__module__) - self._shipped

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a function of `clusterctl.node` on the node. Arguments and result are JSON values or bytes."""
        if self.is_closed:
            raise _connection_lost()
        call_id = next(self._ids)
        request = {
            "id": call_id,
            "module": function.__module__,
            "function": function.__name__,
            "args": args,
            "kwargs": kwargs,
        }
        self.needs(function)
        if self._to_ship:
            request["code"] = shipping.parcel(self._to_ship, self._runs_our_bytecode)
        frame = wire.encode(request)
        self._shipped, self._to_ship = self._shipped | self._to_ship, frozenset()
        answer: asyncio.Future[dict[str, Any]] = asyncio.get_running_loop().create_future()
        self._waiting[call_id] = answer, _listener.get()
        try:
            await self._stream.write(frame)
            reply = await answer
        finally:
            del self._waiting[call_id]
        if "lost" in reply:
            raise _connection_lost()
        if "problem" in reply:
            raise NodeError(reply["problem"], reply["fix"])
        return cast(T, reply["result"])

    async def _read_replies(self) -> None:
        decoder = wire.Decoder()
        try:
            while data := await self._stream.read(_READ_SIZE):
                for reply in decoder.feed(data):
                    answer, listener = self._waiting.get(reply["id"], (None, None))
                    if "told" in reply:
                        if listener:
                            listener(*map(str, reply["told"]))
                    elif answer and not answer.done():
                        answer.set_result(reply)
        except wire.BadFrame:
            pass  # A stream that has lost its framing is as good as closed.
        finally:
            for answer, _ in self._waiting.values():
                if not answer.done():
                    answer.set_result({"lost": True})

    async def close(self) -> None:
        self._reader.cancel()
        await self._stream.close()


def _connection_lost() -> Unreachable:
    return Unreachable("the connection was lost", "Check that the node is up, then run the command again.")
