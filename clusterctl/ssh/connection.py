"""An open connection, seen as a way to start a command and exchange bytes with it."""

import asyncio
import contextlib
from typing import cast

import asyncssh

from clusterctl.errors import Unreachable


class Channel:
    def __init__(self, process: asyncssh.SSHClientProcess[bytes]) -> None:
        self._process = process

    async def read(self, most: int) -> bytes:
        """Some of the command's output; empty once it or the connection has ended."""
        try:
            return await self._process.stdout.read(most)
        except (OSError, asyncssh.Error):
            return b""

    async def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError, asyncssh.Error):  # The reading side reports the end.
            self._process.stdin.write(data)
            await self._process.stdin.drain()

    async def complaints(self) -> bytes:
        """What a command that has ended wrote to stderr."""
        with contextlib.suppress(OSError, asyncssh.Error):
            return await asyncio.wait_for(self._process.stderr.read(), timeout=2)
        return b""

    async def close(self) -> None:
        self._process.close()


class Connection:
    def __init__(self, connection: asyncssh.SSHClientConnection) -> None:
        self._connection = connection

    @property
    def is_closed(self) -> bool:
        return self._connection.is_closed()

    async def start(self, command: str) -> Channel:
        try:
            return Channel(await self._connection.create_process(command, encoding=None))
        except (OSError, asyncssh.Error) as error:
            raise Unreachable(f"the SSH connection failed: {error}", "Run the command again.") from None

    async def run(self, command: str) -> tuple[int, bytes, bytes]:
        """Its exit status, stdout and stderr."""
        try:
            done = await self._connection.run(command, stdin=asyncssh.DEVNULL, encoding=None)
        except (OSError, asyncssh.Error) as error:
            raise Unreachable(f"the SSH connection failed: {error}", "Run the command again.") from None
        if done.returncode is None:
            raise Unreachable("the connection was lost", "Check that the node is up, then run the command again.")
        return done.returncode, cast(bytes, done.stdout), cast(bytes, done.stderr)

    def close(self) -> None:
        self._connection.close()
