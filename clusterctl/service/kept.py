"""What a long-lived caller keeps from one operation to the next: logins, and agents that have only read."""

import asyncio
import contextlib
import enum
from collections.abc import AsyncIterator
from dataclasses import dataclass, field

from clusterctl.errors import NodeError
from clusterctl.fleet import Fleet
from clusterctl.inventory.login import Login
from clusterctl.inventory.model import Inventory, Node
from clusterctl.node import host
from clusterctl.runs.backend import backend_for
from clusterctl.session.remote import Session
from clusterctl.ssh.config import SshConfig
from clusterctl.ssh.dialer import Dialer
from clusterctl.ssh.pool import ANSWER_SECONDS, ConnectionPool, PooledDialer
from clusterctl.ssh.prompts import Passwords


class Reuse(enum.Enum):
    # Only for reading the state and logs of runs. Any other agent may hold reserved slots until it exits, have been
    # told to give up its work, or remember what has changed since.
    AGENTS = enum.auto()
    CONNECTIONS = enum.auto()
    # For what may change the nodes' groups and limits, which apply at login. The kept logins are dropped afterwards.
    NOTHING = enum.auto()


@dataclass
class _Logins:
    pool: ConnectionPool = field(default_factory=ConnectionPool)
    idle: dict[tuple[str, Login], Session] = field(default_factory=dict)
    users: int = 0

    async def close(self) -> None:
        for session in self.idle.values():
            await session.close()
        self.pool.close()


class KeptConnections:
    def __init__(self) -> None:
        self._config = SshConfig()
        self._logins = _Logins()

    def ssh_config(self) -> SshConfig:
        if self._config.is_outdated():
            self._config = SshConfig()
        return self._config

    @contextlib.asynccontextmanager
    async def lend(self, inventory: Inventory, passwords: Passwords, reuse: Reuse) -> AsyncIterator[Fleet]:
        if reuse is Reuse.NOTHING:
            try:
                yield Fleet(inventory, Dialer(self._config, passwords))
            finally:
                await self.drop()
            return
        logins = self._logins
        dialer = PooledDialer(logins.pool, self._config, passwords)
        keeps_agents = reuse is Reuse.AGENTS and backend_for(inventory).CAN_KEEP_AGENTS
        logins.users += 1
        try:
            yield _ReadingFleet(inventory, dialer, logins) if keeps_agents else Fleet(inventory, dialer)
        finally:
            logins.users -= 1
            if logins is not self._logins and not logins.users:
                await logins.close()

    async def drop(self) -> None:
        """Those in use are closed when their operations end."""
        logins, self._logins = self._logins, _Logins()
        if not logins.users:
            await logins.close()


class _ReadingFleet(Fleet):
    """An idle agent is lent to one operation at a time, once it has shown that it still answers."""

    def __init__(self, inventory: Inventory, dialer: Dialer, logins: _Logins) -> None:
        super().__init__(inventory, dialer)
        self._idle = logins.idle

    async def _open(self, node: Node, python: str | None) -> Session:
        if session := self._idle.pop((node.name, node.login), None):
            self._sessions[node.name, node.login] = session  # So that it is not lost if this is cancelled.
            with contextlib.suppress(NodeError, TimeoutError):
                await asyncio.wait_for(session.call(host.interpreter), ANSWER_SECONDS)
                return session
            await session.close()
        return await super()._open(node, python)

    async def __aexit__(self, *exception: object) -> None:
        for key in self._sessions.keys() - self._idle.keys():
            self._idle[key] = self._sessions.pop(key)
        await super().__aexit__(*exception)
