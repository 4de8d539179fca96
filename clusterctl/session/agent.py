"""The controller's end of one agent: many calls in flight over one stream."""

import asyncio
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from importlib.util import MAGIC_NUMBER
from typing import Any, ParamSpec, Self, TypeVar, cast

from clusterctl.errors import NodeError, Unreachable
from clusterctl.node import wire
from clusterctl.session import node_code, startup
from clusterctl.session.handshake import DidNotStart, Sudo, start_greeting
from clusterctl.ssh.connection import Channel, Connection

P = ParamSpec("P")
T = TypeVar("T")

_READ_SIZE = 1024 * 1024
_GREETING_SIZE = len(wire.READY + MAGIC_NUMBER)

Listener = Callable[[str, str], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


class Agent:
    def __init__(self, stream: Channel, runs_our_bytecode: bool) -> None:
        self._stream = stream
        self._runs_our_bytecode = runs_our_bytecode
        self._shipped: frozenset[str] = frozenset()
        self._to_ship: frozenset[str] = frozenset()
        self._ids = itertools.count()
        self._waiting: dict[int, tuple[asyncio.Future[dict[str, Any]], Listener | None]] = {}
        self._reader = asyncio.create_task(self._read_replies())

    @classmethod
    async def start(
        cls, connection: Connection, python: str | None, sudo: Sudo | None, nodes_own: str | None = None
    ) -> Self:
        try:
            stream = await start_greeting(connection, functools.partial(startup.agent_argv, python, nodes_own), sudo)
        except DidNotStart as error:
            raise startup.explain_failure(error.problem) from None
        await stream.write(node_code.core())
        # The stub reads through a buffer, which would swallow a request sent before it has finished.
        greeting = b""
        while len(greeting) < _GREETING_SIZE and (data := await stream.read(_GREETING_SIZE - len(greeting))):
            greeting += data
        if not greeting.startswith(wire.READY):
            output = await stream.read_errors(4096)
            await stream.close()
            raise startup.explain_failure(output.decode(errors="replace"))
        return cls(stream, runs_our_bytecode=greeting.endswith(MAGIC_NUMBER))

    @property
    def is_closed(self) -> bool:
        return self._reader.done()

    @staticmethod
    @contextlib.contextmanager
    def listening(listener: Listener) -> Iterator[None]:
        """It gets the progress reports that the calls made within it send before they answer."""
        token = _listener.set(listener)
        try:
            yield
        finally:
            _listener.reset(token)

    def needs(self, function: Callable[..., Any]) -> None:
        """Its code goes with the next call."""
        self._to_ship |= node_code.files_for(function.__module__) - self._shipped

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
            request["code"] = node_code.parcel(self._to_ship, self._runs_our_bytecode)
        frame = wire.encode(request)
        self._shipped, self._to_ship = self._shipped | self._to_ship, frozenset()
        answer: asyncio.Future[dict[str, Any]] = asyncio.get_running_loop().create_future()
        self._waiting[call_id] = answer, _listener.get()
        try:
            await self._stream.write(frame)
            reply = await answer
        finally:
            del self._waiting[call_id]
        return cast(T, result_of(reply))

    async def _read_replies(self) -> None:
        decoder = wire.Decoder()
        try:
            while data := await self._stream.read(_READ_SIZE):
                for reply in decoder.feed(data):
                    answer, listener = self._waiting.get(reply["id"], (None, None))
                    if "event" in reply:
                        if listener:
                            listener(*map(str, reply["event"]))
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


def result_of(reply: dict[str, Any]) -> Any:
    if "lost" in reply:
        raise _connection_lost()
    if "problem" in reply:
        raise NodeError(reply["problem"], reply["fix"])
    return reply["result"]


def _connection_lost() -> Unreachable:
    return Unreachable("the connection was lost", "Check that the node is up, then run the command again.")
