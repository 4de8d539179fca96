"""Running one command on many nodes, over bare SSH: they need no Python."""

import asyncio
import contextlib
import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from clusterctl import nodeset
from clusterctl.errors import BadInput, NodeError
from clusterctl.inventory.model import Node, valid_user
from clusterctl.service.core import Service
from clusterctl.service.events import Event
from clusterctl.session.commands import Command
from clusterctl.session.remote import sudo_to
from clusterctl.tasks import task_group

MAX_KEPT_BYTES = 16 * 1024 * 1024  # Of one stream of one node.
_TIMED_OUT = 124


class TimedOut(NodeError):
    pass


@dataclass(frozen=True)
class ExecRequest:
    words: Sequence[str]  # One is a line for the shell. Several are a program and its arguments.
    become: bool = False
    become_user: str | None = None
    timeout: float | None = None
    fanout: int | None = None
    streams: bool = False  # Whether output is emitted as it comes, instead of kept in the result.

    def __post_init__(self) -> None:
        if not self.words:
            raise BadInput("there is no command to run", "Give a line for the shell, or a program and its arguments.")
        for name, value in (("timeout", self.timeout), ("fanout", self.fanout)):
            if value and value < 0:
                raise BadInput(f"'{name}' cannot be negative", "Leave it out to have no limit.")
        if self.become_user:
            valid_user(self.become_user)


@dataclass(frozen=True)
class Output(Event):
    node: str
    stream: int  # 1 is stdout, and 2 is stderr.
    data: bytes


@dataclass(frozen=True)
class NodeFinished(Event):
    node: str


@dataclass
class ExecResult:
    """It is filled in while the command runs, so that a caller who cancels keeps what there is."""

    nodes: Sequence[Node]
    endings: dict[str, int | NodeError] = field(default_factory=dict)
    output: defaultdict[tuple[str, int], bytearray] = field(default_factory=lambda: defaultdict(bytearray))
    truncated: set[str] = field(default_factory=set)

    def keep(self, node: str, stream: int, data: bytes) -> None:
        kept = self.output[node, stream]
        if len(kept) + len(data) > MAX_KEPT_BYTES:
            self.truncated.add(node)
        kept += data[: MAX_KEPT_BYTES - len(kept)]

    def errors(self) -> dict[str, NodeError]:
        endings = {node.name: self.endings.get(node.name, NodeError("was interrupted")) for node in self.nodes}
        return {
            node: NodeError(f"exited with status {ending}") if isinstance(ending, int) else ending
            for node, ending in endings.items()
            if ending != 0
        }

    def as_json(self) -> dict[str, Any]:
        def described(node: str, ending: int | NodeError) -> dict[str, object]:
            status = ending if isinstance(ending, int) else _TIMED_OUT if isinstance(ending, TimedOut) else None
            stdout, stderr = (self.output[node, stream].decode(errors="replace") for stream in (1, 2))
            error = None if isinstance(ending, int) else ending.problem
            return {"status": status, "stdout": stdout, "stderr": stderr, "error": error}

        names = (node.name for node in self.nodes if node.name in self.endings)
        return {"nodes": {name: described(name, self.endings[name]) for name in names}}


async def execute(service: Service, request: ExecRequest, result: ExecResult) -> ExecResult:
    """On the nodes of `result`. Cancelling it ends the command on all of them."""
    dialer, turns = service.fleet.dialer, asyncio.Semaphore(request.fanout or len(result.nodes))
    user = request.become_user or ("root" if request.become else None)
    receive = (lambda *output: service.emit(Output(*output))) if request.streams else result.keep

    async def run_on(node: Node) -> int:
        with contextlib.closing(await dialer.connect(node.login)) as connection:
            sudo = sudo_to(user, connection, node.login, dialer.passwords)
            command = await Command.start(connection, list(request.words), sudo)
            try:
                async with asyncio.timeout(request.timeout or None):
                    return await command.relay(*(functools.partial(receive, node.name, stream) for stream in (1, 2)))
            except BaseException as error:
                if not isinstance(error, NodeError):
                    await command.end()
                if isinstance(error, TimeoutError):
                    raise TimedOut(f"was ended after the timeout of {request.timeout:g} s") from None
                raise

    async def take_turn(node: Node) -> None:
        async with turns:
            try:
                result.endings[node.name] = await run_on(node)
            except NodeError as error:
                result.endings[node.name] = error
            finally:
                service.emit(NodeFinished(node.name))

    try:
        async with task_group() as group:
            for node in result.nodes:
                group.create_task(take_turn(node))
    finally:
        if result.truncated:
            nodes, limit = nodeset.fold(result.truncated), f"{MAX_KEPT_BYTES >> 20} MiB"
            service.warn(f"{nodes}: only the first {limit} are kept. Streamed output has no limit.")
    return result
