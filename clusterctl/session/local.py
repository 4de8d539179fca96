"""Agents on the controller itself, for tasks that run on localhost."""

import asyncio
import contextlib
import os
import pwd
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from clusterctl.errors import NodeError
from clusterctl.node.refusal import describe_os_error
from clusterctl.session import startup
from clusterctl.session.agent import Agent


class _ProcessStream:
    """Not one of asyncio's subprocesses, which are killed when their loop closes, in the middle of whatever task."""

    async def open(self, argv: list[str], folder: Path) -> None:
        ours, theirs = socket.socketpair()
        self._reader, self._writer = await asyncio.open_connection(sock=ours)
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        with theirs:
            # In a process group of its own, Ctrl-C does not reach it or what it runs.
            self._process = subprocess.Popen(
                argv, cwd=folder, stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=self._stderr, process_group=0
            )

    async def read(self, most: int) -> bytes:
        with contextlib.suppress(OSError):
            return await self._reader.read(most)
        return b""

    async def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # The reading side reports the end.
            self._writer.write(data)
            await self._writer.drain()

    async def complaints(self) -> bytes:
        self._stderr.seek(0)
        return self._stderr.read()

    async def close(self) -> None:
        self._writer.close()
        self._stderr.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            await asyncio.to_thread(self._process.wait, 0.5)


class LocalAgents:
    def __init__(self) -> None:
        self._agents: dict[tuple[Path, str | None, str | None], Agent] = {}
        self._starting = asyncio.Lock()

    async def agent(self, folder: Path, user: str | None, python: str | None) -> Agent:
        """With a `user` other than our own it goes through sudo."""
        with contextlib.suppress(KeyError):
            user = None if user and pwd.getpwnam(user).pw_uid == os.geteuid() else user

        async def launch(marker: str) -> _ProcessStream:
            stream = _ProcessStream()
            try:
                await stream.open(
                    startup.sudo_prefix(user) + startup.agent_argv(python or sys.executable, marker), folder
                )
            except OSError as error:
                raise NodeError(f"cannot start a task on this machine: {describe_os_error(error)}") from None
            return stream

        async with self._starting:
            if (key := (folder, user, python)) not in self._agents or self._agents[key].is_closed:
                self._agents[key] = await Agent.start(launch, user)
        return self._agents[key]

    async def close(self) -> None:
        for agent in self._agents.values():
            await agent.close()
