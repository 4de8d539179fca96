"""An open connection, seen as a way to start a command and exchange bytes with it."""

import asyncio
import contextlib
import socket
import sys
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any

import asyncssh

from clusterctl.errors import Unreachable


class Channel(ABC):
    """None of this raises when the other end has gone. Reads are then empty."""

    def __init__(self, stdin: Any, stdout: Any, stderr: Any) -> None:
        """The streams are asyncio's or asyncssh's."""
        self._stdin, self._stdout, self._stderr = stdin, stdout, stderr

    async def read(self, most: int) -> bytes:
        return await _read(self._stdout, most)

    async def read_errors(self, most: int) -> bytes:
        return await _read(self._stderr, most)

    async def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError, asyncssh.Error):
            self._stdin.write(data)
            await self._stdin.drain()

    @abstractmethod
    async def close(self) -> None: ...

    @abstractmethod
    async def status(self) -> int | None:
        """Once the output has ended. 128 + N for a signal, and None if the connection was lost."""


class Connection(ABC):
    user: str
    used_password = False
    is_suspect = False  # Its host key has changed, and the user's settings tolerate that.

    @property
    @abstractmethod
    def is_closed(self) -> bool: ...
    @abstractmethod
    async def start(self, command: str) -> Channel: ...
    @abstractmethod
    def close(self) -> None: ...

    def require_as_trusted(self, other: "Connection") -> None:
        """Before another login stands in for this one: the caller may be about to send sudo's password."""
        if other.is_suspect and not self.is_suspect:
            raise Unreachable("its host key has changed", "Forget the old key, if you know why.")


async def _read(stream: asyncio.StreamReader | asyncssh.SSHReader[bytes], most: int) -> bytes:
    with contextlib.suppress(OSError, asyncssh.Error):
        return await stream.read(most)
    return b""


async def wait_until_readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


def shell_status(returncode: int | None) -> int | None:
    return 128 - returncode if returncode and returncode < 0 else returncode


class _SshChannel(Channel):
    def __init__(self, process: asyncssh.SSHClientProcess[bytes]) -> None:
        super().__init__(process.stdin, process.stdout, process.stderr)
        self._process = process

    async def status(self) -> int | None:
        await self._process.wait_closed()
        return shell_status(self._process.returncode)

    async def close(self) -> None:
        self._process.close()


class NoFurtherChannel(Unreachable):
    """sshd's MaxSessions is reached, which hardened hosts set as low as 1."""


class SshConnection(Connection):
    def __init__(
        self, native: asyncssh.SSHClientConnection, user: str, used_password: bool, after_closing: Callable[[], None]
    ) -> None:
        self.native = native
        self.user = user
        self.used_password = used_password
        self.log_in_again: Callable[[], Awaitable[SshConnection]] | None = None
        self._after_closing = after_closing
        self._further: list[SshConnection] = []

    @property
    def is_closed(self) -> bool:
        return self.native.is_closed()

    async def start(self, command: str) -> Channel:
        """On a further login, if sshd allows this one no more channels."""
        self._further = [each for each in self._further if not each.is_closed]
        for connection in (self, *self._further):
            try:
                return await connection._open_channel(command)
            except NoFurtherChannel:
                if not self.log_in_again:
                    raise
        assert self.log_in_again
        self._further.append(further := await self.log_in_again())
        try:
            self.require_as_trusted(further)
            return await further._open_channel(command)
        except BaseException:
            further.close()
            raise

    async def _open_channel(self, command: str) -> Channel:
        asyncio.get_running_loop().call_soon(self._acknowledge_at_once)  # Once the request has gone out.
        try:
            return _SshChannel(await self.native.create_process(command, encoding=None))
        except (OSError, asyncssh.Error) as error:
            if isinstance(error, asyncssh.ChannelOpenError) and not self.is_closed:
                fix = "Check MaxSessions in its sshd_config, and that 'ssh NODE true' works."
                raise NoFurtherChannel(f"sshd refused to open a session: {error}", fix) from None
            raise Unreachable(f"the SSH connection failed: {error}", "Run the command again.") from None

    def _acknowledge_at_once(self) -> None:
        """After a login, sshd holds its answer until its host keys are acknowledged, which Linux delays by 40 ms."""
        if sys.platform == "linux" and (link := self.native.get_extra_info("socket")):
            with contextlib.suppress(OSError):  # It is not TCP, or has been closed.
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

    def close(self) -> None:
        for connection in self._further:
            connection.close()
        self.native.close()
        self._after_closing()
