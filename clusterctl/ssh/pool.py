"""Connections that outlive the operation that opened them."""

import asyncio
from collections import defaultdict

from clusterctl.errors import Unreachable
from clusterctl.inventory.login import Login
from clusterctl.ssh.config import SshConfig
from clusterctl.ssh.connection import Channel, Connection, SshConnection
from clusterctl.ssh.dialer import Dialer
from clusterctl.ssh.prompts import Passwords

# A link that died while it was idle says nothing, and the keepalives take much longer to notice.
ANSWER_SECONDS = 5


class ConnectionPool:
    def __init__(self) -> None:
        self.connections: defaultdict[Login, list[Connection]] = defaultdict(list)
        self.dialling: dict[Login, asyncio.Task[Connection]] = {}
        self.former_dialers: list[PooledDialer] = []  # They own the connections, and the jump hosts under them.

    def close(self) -> None:
        for dial in self.dialling.values():
            dial.cancel()
        for dialer in self.former_dialers:
            Dialer.close(dialer)


class PooledDialer(Dialer):
    """Each operation has a new one, so that a new login sees the keys, passwords and known hosts as they are now."""

    def __init__(self, pool: ConnectionPool, config: SshConfig, passwords: Passwords) -> None:
        super().__init__(config, passwords)
        self._pool = pool
        self._dials: list[asyncio.Task[Connection]] = []

    async def connect(self, login: Login) -> Connection:
        return _Borrowed(self, login, next(iter(self.kept(login)), None) or await self.dial(login))

    def kept(self, login: Login) -> list[Connection]:
        kept = self._pool.connections[login]
        kept[:] = (each for each in kept if not each.is_closed)
        return kept

    async def dial(self, login: Login) -> Connection:
        """Operations that want a login at the same moment share it."""
        if not (dial := self._pool.dialling.get(login)) or dial.done():
            dial = self._pool.dialling[login] = asyncio.create_task(self._log_in(login))
            self._dials = [*filter(_is_in_use, self._dials), dial]
        connection = await asyncio.shield(dial)
        if isinstance(connection, SshConnection) and connection not in self.kept(login):
            self.kept(login).append(connection)
        return connection

    def close(self) -> None:
        dialers, self._pool.former_dialers = [*self._pool.former_dialers, self], []
        for dialer in dialers:
            if any(map(_is_in_use, dialer._dials)):
                self._pool.former_dialers.append(dialer)
            else:
                Dialer.close(dialer)


def _is_in_use(dial: asyncio.Task[Connection]) -> bool:
    if not dial.done() or dial.cancelled() or dial.exception():
        return not dial.done()
    return isinstance(connection := dial.result(), SshConnection) and not connection.is_closed


class _Borrowed(Connection):
    def __init__(self, dialer: PooledDialer, login: Login, first: Connection) -> None:
        self.user, self.used_password, self.is_suspect = first.user, first.used_password, first.is_suspect
        self._dialer, self._login, self._connection = dialer, login, first

    @property
    def is_closed(self) -> bool:
        return self._connection.is_closed

    async def start(self, command: str) -> Channel:
        """It logs in again if the kept connections have dropped, or sshd allows them no further channel."""
        if not isinstance(self._connection, SshConnection):
            return await self._connection.start(command)
        for connection in list(kept := self._dialer.kept(self._login)):
            try:
                return await asyncio.wait_for(self._start_on(connection, command), ANSWER_SECONDS)
            except TimeoutError:
                kept[:] = (each for each in kept if each is not connection)
            except Unreachable:
                continue
        return await self._start_on(await self._dialer.dial(self._login), command)

    async def _start_on(self, connection: Connection, command: str) -> Channel:
        self.require_as_trusted(connection)
        self._connection = connection
        return await connection.start(command)

    def close(self) -> None:
        """The pool closes it."""
