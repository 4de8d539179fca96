"""A shell at this terminal, and forwarded ports, over a connection of ours."""

import asyncio
import contextlib
import os
import signal
import sys
import termios
import tty
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import asyncssh

from clusterctl.errors import ClusterctlError, Unreachable
from clusterctl.ssh.connection import SshConnection, shell_status, wait_until_readable

_LOST = "the connection was lost"


@dataclass(frozen=True)
class Forward:
    listen_address: str
    listen_port: int
    address: str  # As the node sees it.
    port: int

    def __str__(self) -> str:
        return f"[{self.listen_address}]:{self.listen_port}:[{self.address}]:{self.port}"


async def open_forward(connection: SshConnection, forward: Forward) -> None:
    if connection.is_suspect:
        raise Unreachable(
            "no port is forwarded to a host whose key has changed", "Forget the old key, if you know why."
        )
    try:
        await connection.native.forward_local_port(
            forward.listen_address, forward.listen_port, forward.address, forward.port
        )
    except OSError as error:
        problem = f"cannot listen on port {forward.listen_port} of this machine: {os.strerror(error.errno or 0)}"
        raise ClusterctlError(problem, f"Choose another with -L OTHER:{forward.address}:{forward.port}.") from None


async def stay_connected(connection: SshConnection) -> None:
    await connection.native.wait_closed()
    raise Unreachable(_LOST)


async def run_attached(connection: SshConnection, command: str | None, with_terminal: bool) -> int:
    """With this process's own stdin, stdout and stderr. Without a command, the login shell."""
    terminal: dict[str, Any] = (
        {"term_type": os.environ.get("TERM", "dumb"), "term_size": _size()} if with_terminal else {}
    )
    try:
        process = await connection.native.create_process(command, encoding=None, **terminal)
    except (OSError, asyncssh.Error) as error:
        raise Unreachable(f"the node would not start a shell: {error}") from None
    with _raw_terminal(process) if with_terminal else contextlib.nullcontext(), contextlib.suppress(asyncssh.Error):
        typing = asyncio.create_task(_send_input(process))
        await asyncio.gather(_copy(process.stdout, sys.stdout.fileno()), _copy(process.stderr, sys.stderr.fileno()))
        await process.wait_closed()
        typing.cancel()
    if (status := shell_status(process.returncode)) is None:
        raise Unreachable(_LOST)
    return status


def _size() -> os.terminal_size:
    return os.get_terminal_size(sys.stdin.fileno())


@contextlib.contextmanager
def _raw_terminal(process: asyncssh.SSHClientProcess[bytes]) -> Iterator[None]:
    loop, modes = asyncio.get_running_loop(), termios.tcgetattr(sys.stdin)
    loop.add_signal_handler(signal.SIGWINCH, lambda: process.change_terminal_size(*_size()))
    tty.setraw(sys.stdin, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, modes)
        loop.remove_signal_handler(signal.SIGWINCH)


async def _copy(source: asyncssh.SSHReader[bytes], descriptor: int) -> None:
    while data := await source.read(1024 * 1024):
        while data:
            data = data[os.write(descriptor, data) :]


async def _send_input(process: asyncssh.SSHClientProcess[bytes]) -> None:
    """stdin stays blocking, since the user's shell shares it."""
    stdin = sys.stdin.fileno()
    with contextlib.suppress(OSError, asyncssh.Error):
        while True:
            with contextlib.suppress(PermissionError):  # A file cannot be waited for, and need not be.
                await wait_until_readable(stdin)
            if not (data := os.read(stdin, 64 * 1024)):
                break
            process.stdin.write(data)
            await process.stdin.drain()
        process.stdin.write_eof()
