"""Connections that are programs on this machine: a shell, for a node that is the controller, or OpenSSH's own ssh."""

import asyncio
import contextlib
import os
import pwd
import socket
import subprocess
from pathlib import Path
from typing import Any, Self

from clusterctl.documents.password_variables import child_environment
from clusterctl.errors import NodeError, Unreachable
from clusterctl.node.refusal import describe_os_error
from clusterctl.ssh.connection import Channel, Connection, shell_status

_SSH_FAILED = 255
_LOGIN_SECONDS = 120  # Time enough to touch a hardware key.


class _ProgramChannel(Channel):
    """Not one of asyncio's subprocesses, which are killed when their loop closes, in the middle of whatever task."""

    _process: subprocess.Popen[bytes]
    _writers: list[asyncio.StreamWriter]

    @classmethod
    async def start(cls, argv: list[str], folder: Path | None) -> Self:
        ours, theirs = zip(*(socket.socketpair() for _ in range(3)), strict=True)
        streams = [await asyncio.open_connection(sock=each) for each in ours]
        channel = cls(streams[0][1], streams[1][0], streams[2][0])
        channel._writers = [writer for _, writer in streams]
        stdin, stdout, stderr = (each.fileno() for each in theirs)
        try:
            # Ctrl-C must not reach it. A local sudo needs our terminal, at which ssh would ask and be stopped.
            apart: dict[str, Any] = {"process_group": 0} if folder else {"start_new_session": True}
            channel._process = subprocess.Popen(
                argv, cwd=folder, env=child_environment(), stdin=stdin, stdout=stdout, stderr=stderr, **apart
            )
        except OSError as error:
            raise NodeError(f"cannot start a program on this machine: {describe_os_error(error)}") from None
        finally:
            for each in theirs:
                each.close()
        return channel

    async def status(self) -> int | None:
        while self._process.poll() is None:
            await asyncio.sleep(0.005)
        return shell_status(self._process.returncode)

    async def close(self) -> None:
        for writer in self._writers:
            writer.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.status(), 0.2)


class ProgramConnection(Connection):
    def __init__(self, argv: list[str], user: str, folder: Path | None = None) -> None:
        self.argv = argv
        self.user = user
        self._folder = folder
        self._is_closed = False

    @property
    def is_closed(self) -> bool:
        return self._is_closed

    async def start(self, command: str) -> Channel:
        return await _ProgramChannel.start([*self.argv, command], self._folder)

    def close(self) -> None:
        self._is_closed = True


def local_connection(folder: Path) -> ProgramConnection:
    try:
        user = pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        user = f"#{os.geteuid()}"
    return ProgramConnection(["/bin/sh", "-c"], user, folder)


async def exit_of(argv: list[str]) -> tuple[int | None, str]:
    """A program's status, and what it complained of."""
    channel = await _ProgramChannel.start(argv, None)
    try:
        async with asyncio.timeout(_LOGIN_SECONDS):
            return await channel.status(), (await channel.read_errors(4096)).decode(errors="replace").strip()
    except TimeoutError:
        channel._process.terminate()
        return _SSH_FAILED, f"no login within {_LOGIN_SECONDS} s"
    finally:
        await channel.close()


async def openssh_connection(argv: list[str], user: str) -> ProgramConnection:
    status, output = await exit_of([*argv, "true"])
    if status == _SSH_FAILED:
        fix = "This node's settings need the ssh program itself. Check that it gets there without asking anything."
        raise Unreachable(f"ssh failed: {' '.join(output.splitlines()[-2:])}", fix)
    return ProgramConnection(argv, user)
