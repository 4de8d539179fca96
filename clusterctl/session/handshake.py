"""Starting a program on a node and knowing that it runs: past what the login shell prints, and through sudo."""

import asyncio
import contextlib
import secrets
import shlex
from collections.abc import Callable
from dataclasses import dataclass

from clusterctl.errors import NodeError
from clusterctl.ssh.connection import Channel, Connection
from clusterctl.ssh.prompts import Ticket, Trial

START_TIMEOUT = 60
MAX_LOGIN_NOISE = 256 * 1024


@dataclass(frozen=True)
class Sudo:
    user: str
    password: str | None
    trial: Trial


class DidNotStart(NodeError):
    """`problem` is what was printed instead."""


async def start_greeting(
    connection: Connection, argv_for: Callable[[str], list[str]], sudo: Sudo | None, on_stderr_too: bool = False
) -> Channel:
    """The program must print the marker that `argv_for` is given, and then nothing until it is written to.

    The argv passes through the login shell, which may be csh or fish: no word may have a newline or a `!`.
    """
    marker = f"clusterctl-{secrets.token_hex(8)}"
    prompt = f"sudo-{secrets.token_hex(8)}:"
    asking = ["-S", "-p", prompt] if sudo and sudo.password else ["-n"]
    prefix = ["sudo", *asking, "-H", "-u", sudo.user, "--"] if sudo else []
    channel = await connection.start(shlex.join(["exec", *prefix, *argv_for(marker)]))
    listener = _Listener(channel, f"{marker}\n".encode(), prompt.encode(), sudo)
    try:
        await listener.await_marker(on_stderr_too)
    except BaseException as error:
        await channel.close()
        if isinstance(error, DidNotStart) and sudo:
            raise _sudo_failure(error, sudo.user) from None
        raise
    return channel


class _Listener:
    def __init__(self, channel: Channel, marker: bytes, prompt: bytes, sudo: Sudo | None) -> None:
        self._channel = channel
        self._marker = marker
        self._prompt = prompt
        self._sudo = sudo
        self._ticket: Ticket | None = None
        self._output = self._errors = b""

    async def await_marker(self, on_stderr_too: bool) -> None:
        output, errors = asyncio.create_task(self._read_output()), asyncio.create_task(self._read_errors())
        try:
            async with asyncio.timeout(START_TIMEOUT):
                await asyncio.wait((output, errors), return_when=asyncio.FIRST_COMPLETED)
                if errors.done():
                    errors.result()
                await output
                if self._marker in self._output:
                    if self._ticket:
                        self._ticket.settle(True)
                    return await errors if on_stderr_too else None
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(errors, 2)
        except TimeoutError:
            self._errors += f"\n(still waiting after {START_TIMEOUT} s)".encode()
        finally:
            output.cancel()
            errors.cancel()
            if self._ticket:
                self._ticket.settle(None)
        printed = (self._output + b"\n" + self._errors.replace(self._prompt, b"")).decode(errors="replace")
        raise DidNotStart("\n".join([line for line in printed.splitlines() if line.strip()][-5:]) or "(no output)")

    async def _read_output(self) -> None:
        while self._marker not in self._output and len(self._output) < MAX_LOGIN_NOISE:
            if not (data := await self._channel.read(MAX_LOGIN_NOISE)):
                return
            self._output += data

    async def _read_errors(self) -> None:
        while self._marker not in self._errors and (data := await self._channel.read_errors(MAX_LOGIN_NOISE)):
            self._errors = (self._errors + data)[-MAX_LOGIN_NOISE:]
            if self._sudo and self._errors.count(self._prompt) > (self._ticket is not None):
                await self._answer_prompt(self._sudo)

    async def _answer_prompt(self, sudo: Sudo) -> None:
        """A second prompt means that the password is wrong."""
        fix = "Check it. It was tried on one node only, so as not to lock the account."
        if self._ticket:
            self._ticket.settle(False)
            raise NodeError("sudo refused the password", fix)
        self._ticket = await sudo.trial.admit()
        if not self._ticket:
            raise NodeError("sudo refused the password", fix)
        await self._channel.write(f"{sudo.password}\n".encode(errors="surrogateescape"))


def _sudo_failure(error: DidNotStart, user: str) -> NodeError:
    output = error.problem
    if "must have a tty" in output:
        fix = "Its sudoers has 'requiretty'. Add 'Defaults:LOGIN !requiretty' there, or log in as root."
    elif "password is required" in output or "authentication is required" in output:
        fix = "Give the password with --ask-become-pass or $CLUSTERCTL_BECOME_PASSWORD."
    elif "unknown user" in output:
        fix = "Check the name, or create that user first."
    elif "sudo" in output and "not found" in output:
        fix = "Install sudo there, or log in as root."
    else:
        fix = "This login must be allowed to run any command through sudo, or be root."
    return NodeError(f"sudo to {user} failed: {output}", fix)
