"""Where and as whom a task runs, and the agent that serves it there."""

import asyncio
import contextlib
import os
import shlex
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clusterctl.errors import BadInput, Place
from clusterctl.fleet import Fleet
from clusterctl.inventory.login import Login
from clusterctl.inventory.model import Node, valid_address, valid_user
from clusterctl.node.agent import call_off
from clusterctl.playbook.keywords import setting, value_of
from clusterctl.playbook.model import Inherited
from clusterctl.session.agent import Agent
from clusterctl.session.commands import Command
from clusterctl.session.remote import Session, sudo_to
from clusterctl.ssh.programs import local_connection
from clusterctl.templating.scope import Scope

# What `localhost` means unless a node has that name.
CONTROLLER = Node("localhost", Login("127.0.0.1"), Place("localhost"))

UNHEEDED = ("ansible_become_exe", "ansible_become_flags", "ansible_shell_executable")


@dataclass(frozen=True)
class Route:
    node: Node
    local_folder: Path | None  # Set if the task runs on the controller, where it starts in the playbook's folder.
    become_user: str | None
    python: str | None


def route_to(node: Node, keywords: Inherited, scope: Scope, own: Scope) -> Route:
    """`own` has the variables of the node, which may be a delegate. They outrank keywords of the same meaning."""

    def chosen(keyword: str, default: Any) -> Any:
        by_variable = value_of(keyword, own.get(f"ansible_{keyword}"), None)
        return setting(keywords, keyword, scope, default) if by_variable is None else by_variable

    become_user = None
    if chosen("become", False):
        chosen("become_method", None)  # Any but sudo is refused.
        become_user = valid_user(chosen("become_user", "root"))
    python = str(own.get("ansible_python_interpreter") or "auto").removeprefix("/usr/bin/env ")
    is_local = node.login.is_local or chosen("connection", "ssh").endswith("local")
    return Route(
        _with_login(node, own),
        keywords.playbook_folder if is_local else None,
        become_user,
        None if python.startswith("auto") else python,
    )


def _with_login(node: Node, scope: Scope) -> Node:
    login = node.login

    def other(usual: Any, *names: str) -> str | None:
        """The first of these that is set, unless the login has that value already."""
        value = next((str(value) for value in map(scope.get, names) if value), None)
        return None if value == str(usual) else value

    if (address := other(login.address, "ansible_ssh_host", "ansible_host")) and address != login.alias:
        login = replace(login, address=valid_address(address), alias=None)
    if port := other(login.port, "ansible_ssh_port", "ansible_port"):
        login = replace(login, port=value_of("port", port, None))
    if user := other(login.user, "ansible_ssh_user", "ansible_user"):
        login = replace(login, user=valid_user(user))
    if key := other(login.key, "ansible_ssh_private_key_file", "ansible_private_key_file"):
        login = replace(login, key=Path(os.path.expanduser(key)))
    if password := other(login.password, "ansible_ssh_password", "ansible_ssh_pass", "ansible_password"):
        login = replace(login, password=password)
    if password := other(login.become_password, "ansible_become_pass", "ansible_become_password"):
        login = replace(login, become_password=password)
    if words := " ".join(str(scope.get(f"ansible_ssh_{kind}args") or "") for kind in ("", "common_", "extra_")).strip():
        try:
            login = replace(login, ssh_arguments=tuple(shlex.split(words)))
        except ValueError as error:
            raise BadInput(f"cannot split the arguments for ssh into words: {error}") from None
    return node if login is node.login else replace(node, login=login)


class Routes:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._local: dict[tuple[Path, str | None], Session] = {}
        self._opening_local = asyncio.Lock()
        self._used: set[Agent] = set()

    async def agent(self, route: Route) -> Agent:
        folder = route.local_folder
        session = await (self._here(route, folder) if folder else self._fleet.session(route.node, route.python))
        self._used.add(found := await session.as_user(route.become_user, route.python))
        return found

    async def call_off(self) -> None:
        await asyncio.gather(*(each.call(call_off) for each in self._used), return_exceptions=True)

    async def _here(self, route: Route, folder: Path) -> Session:
        key = (folder, route.node.login.become_password)
        async with self._opening_local:
            if key not in self._local or self._local[key].is_closed:
                passwords = self._fleet.dialer.passwords
                self._local[key] = await Session.open(route.node, local_connection(folder), passwords, sys.executable)
        return self._local[key]

    async def run_without_agent(self, route: Route, words: list[str]) -> tuple[int, bytes, bytes]:
        """On a connection of its own. Gives the status, stdout and stderr."""
        dialer, login = self._fleet.dialer, route.node.login
        connection = local_connection(route.local_folder) if route.local_folder else await dialer.connect(login)
        stdout, stderr = bytearray(), bytearray()
        with contextlib.closing(connection):
            command = await Command.start(
                connection, words, sudo_to(route.become_user, connection, login, dialer.passwords)
            )
            return await command.relay(stdout.extend, stderr.extend), bytes(stdout), bytes(stderr)

    async def disconnect(self, route: Route) -> None:
        if not route.local_folder:
            await self._fleet.disconnect(route.node)

    async def close(self) -> None:
        for session in self._local.values():
            await session.close()
