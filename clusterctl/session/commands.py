"""Running a command on a node with nothing but sh there: no agent and no Python."""

import asyncio
import contextlib
import shlex
from collections.abc import Awaitable, Callable

from clusterctl.errors import NodeError, Unreachable
from clusterctl.session.handshake import DidNotStart, Sudo, start_greeting
from clusterctl.ssh.connection import Channel, Connection

_GRACE_SECONDS = 2
# The script arrives on stdin, where no login shell can misread it and `ps` does not show it. A further line there
# orders the command's end. If the link merely drops, the command is left to finish.
_SCRIPT = """{{
exec 3<&0 </dev/null
(read -r order <&3 && trap '' TERM && kill -TERM 0 && sleep {grace} && kill -KILL 0) >/dev/null 2>&1 &
exec 3<&-
set -- {words}
{command}
}}
"""
_PROGRAM = 'command -v "$1" >/dev/null || { echo "$1: command not found" >&2; exit 127; }; "$@"; exit'
# The login has read the start-up files already, and they may print.
_LINE = 'command -v bash >/dev/null && exec bash --norc -c "$1"; exec sh -c "$1"'


class Command:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    @classmethod
    async def start(cls, connection: Connection, words: list[str], sudo: Sudo | None) -> "Command":
        """One word is a line for the shell. Several are a program and its arguments, which arrive as they are."""

        def argv(marker: str) -> list[str]:
            return ["sh", "-c", f"echo {marker}; echo {marker} >&2; exec sh"]

        try:
            channel = await start_greeting(connection, argv, sudo, on_stderr_too=True)
        except DidNotStart as error:
            raise NodeError(f"the login did not start sh: {error.problem}", "Check that 'ssh NODE sh' works.") from None
        script = _SCRIPT.format(grace=_GRACE_SECONDS, words=shlex.join(words), command=_PROGRAM if words[1:] else _LINE)
        await channel.write(script.encode(errors="surrogateescape"))
        return cls(channel)

    async def relay(self, on_output: Callable[[bytes], None], on_errors: Callable[[bytes], None]) -> int:
        """Until the command ends. Returns its status."""

        async def copy(read: Callable[[int], Awaitable[bytes]], deliver: Callable[[bytes], None]) -> None:
            while data := await read(256 * 1024):
                deliver(data)

        await asyncio.gather(copy(self._channel.read, on_output), copy(self._channel.read_errors, on_errors))
        status = await self._channel.status()
        await self._channel.close()
        if status is None:
            raise Unreachable("the connection was lost", "The command may still be running there.")
        return status

    async def end(self) -> None:
        """TERM and then KILL, to all that it started and that has not detached itself."""
        await self._channel.write(b"end\n")
        with contextlib.suppress(TimeoutError, Unreachable):
            await asyncio.wait_for(self.relay(lambda data: None, lambda data: None), _GRACE_SECONDS + 1)
