"""An agent on the controller itself, for tasks that are delegated to localhost."""

import asyncio
import contextlib
import sys

from clusterctl.session import startup
from clusterctl.session.agent import Agent


class _ProcessStream:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._stdin, self._stdout, self._stderr = process.stdin, process.stdout, process.stderr

    async def read(self, most: int) -> bytes:
        return await self._stdout.read(most)

    async def write(self, data: bytes) -> None:
        with contextlib.suppress(OSError):  # The reading side reports the end.
            self._stdin.write(data)
            await self._stdin.drain()

    async def complaints(self) -> bytes:
        return await self._stderr.read()

    async def close(self) -> None:
        self._stdin.close()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), timeout=5)


async def start_local_agent() -> Agent:
    async def launch(marker: str) -> _ProcessStream:
        pipe = asyncio.subprocess.PIPE
        argv = startup.agent_argv(sys.executable, marker)
        return _ProcessStream(await asyncio.create_subprocess_exec(*argv, stdin=pipe, stdout=pipe, stderr=pipe))

    return await Agent.start(launch)
