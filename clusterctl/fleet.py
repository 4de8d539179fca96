"""Work on many nodes at once. A node that fails is a result, never an exception."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Generic, ParamSpec, Self, TypeVar

from clusterctl import nodeset
from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.inventory.login import Login
from clusterctl.inventory.model import Inventory, Node
from clusterctl.node.host import raise_descriptor_limit
from clusterctl.session.remote import Session
from clusterctl.ssh.dialer import Dialer

P = ParamSpec("P")
T = TypeVar("T")

RETRY_SECONDS = 1.0  # For those who follow a node, and dial again when they lose it.


def fold_errors(errors: Mapping[str, NodeError]) -> list[ClusterctlError]:
    """One error for each distinct problem, placed at the set of nodes that has it."""
    names = defaultdict(list)
    for name, error in errors.items():
        names[error.problem, error.fix].append(name)
    return [ClusterctlError(problem, fix, nodeset.fold(each)) for (problem, fix), each in names.items()]


class NodesFailed(ClusterctlError):
    def __init__(self, errors: Mapping[str, NodeError]) -> None:
        super().__init__(f"failed on {nodeset.fold(errors)}")
        self.errors = errors

    def __str__(self) -> str:
        return "\n".join(map(str, self.parts()))

    def parts(self) -> list[ClusterctlError]:
        return fold_errors(self.errors)


@dataclass
class Results(Generic[T]):
    """By node name, in the order that the nodes were given."""

    values: dict[str, T] = field(default_factory=dict)
    errors: dict[str, NodeError] = field(default_factory=dict)

    def require_all(self) -> dict[str, T]:
        if self.errors:
            raise NodesFailed(self.errors)
        return self.values


class Fleet:
    """Keeps one session a node, opened when first needed and again after it was lost."""

    def __init__(self, inventory: Inventory, dialer: Dialer | None = None) -> None:
        self.inventory = inventory
        self.dialer = dialer or Dialer()
        self._sessions: dict[tuple[str, Login], Session] = {}
        self._opening: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def __aenter__(self) -> Self:
        raise_descriptor_limit()
        return self

    async def __aexit__(self, *exception: object) -> None:
        for session in self._sessions.values():
            await session.close()
        self.dialer.close()

    async def session(self, node: Node, python: str | None = None) -> Session:
        """`python` is for a session that has yet to be opened."""
        node = node.via or node
        async with self._opening[node.name]:
            session = self._sessions.get((node.name, node.login))
            if session is None or session.is_closed:
                if session:
                    await session.close()
                session = self._sessions[node.name, node.login] = await self._open(node, python)
            return session

    async def _open(self, node: Node, python: str | None) -> Session:
        return await Session.open(node, await self.dialer.connect(node.login), self.dialer.passwords, python)

    async def disconnect(self, node: Node) -> None:
        """The next session is a new login."""
        if session := self._sessions.pop((node.name, node.login), None):
            await session.close()

    async def each(self, nodes: Iterable[Node], work: Callable[[Session], Awaitable[T]]) -> Results[T]:
        by_name = {node.name: node for node in nodes}

        async def in_session(name: str) -> T:
            return await work(await self.session(by_name[name]))

        return await self.each_named(by_name, in_session)

    async def call(
        self, nodes: Iterable[Node], function: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> Results[T]:
        """The same function of `clusterctl.node`, with the same arguments, on each."""
        return await self.each(nodes, lambda session: session.call(function, *args, **kwargs))

    def nodes_except(self, names: Container[str]) -> list[Node]:
        return [node for node in self.inventory.nodes if node.name not in names]

    @staticmethod
    async def each_named(names: Iterable[str], work: Callable[[str], Awaitable[T]]) -> Results[T]:
        """For work that goes by other names than the inventory's, as a run's records do."""

        async def attempt(name: str) -> tuple[str, T | NodeError]:
            try:
                return name, await work(name)
            except NodeError as error:
                return name, error

        results: Results[T] = Results()
        for name, outcome in await asyncio.gather(*map(attempt, names)):
            if isinstance(outcome, NodeError):
                results.errors[name] = outcome
            else:
                results.values[name] = outcome
        return results
