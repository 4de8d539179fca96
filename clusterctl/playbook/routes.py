"""Where and as whom a task runs, and the agent that serves it there."""

import asyncio
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clusterctl.errors import Place
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Login, Node, valid_address, valid_user
from clusterctl.node.agent import call_off
from clusterctl.playbook.keywords import setting, value_of
from clusterctl.playbook.model import Inherited
from clusterctl.session.agent import Agent
from clusterctl.session.local import LocalAgents
from clusterctl.ssh.connection import Connection
from clusterctl.templating.scope import Scope

# What `localhost` means unless a node has that name.
CONTROLLER = Node("localhost", Login("127.0.0.1"), Place("localhost"))

UNHEEDED = (
    "ansible_become_exe",
    "ansible_become_flags",
    "ansible_become_pass",
    "ansible_become_password",
    "ansible_password",
    "ansible_shell_executable",
    "ansible_ssh_args",
    "ansible_ssh_common_args",
    "ansible_ssh_extra_args",
    "ansible_ssh_pass",
)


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
    is_local = chosen("connection", "ssh").endswith("local")
    return Route(
        node if is_local else _with_login(node, own),
        keywords.playbook_folder if is_local else None,
        become_user,
        None if python.startswith("auto") else python,
    )


def _with_login(node: Node, scope: Scope) -> Node:
    login = node.login

    def other(usual: Any, *names: str) -> str | None:
        return next((str(value) for value in map(scope.get, names) if value and str(value) != str(usual)), None)

    if address := other(login.address, "ansible_ssh_host", "ansible_host"):
        login = replace(login, address=valid_address(address))
    if port := other(login.port, "ansible_ssh_port", "ansible_port"):
        login = replace(login, port=value_of("port", port, None))
    if user := other(login.user, "ansible_ssh_user", "ansible_user"):
        login = replace(login, user=valid_user(user))
    if key := other(login.key, "ansible_private_key_file", "ansible_ssh_private_key_file"):
        login = replace(login, key=Path(os.path.expanduser(key)))
    return node if login is node.login else replace(node, login=login)


class Routes:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._local = LocalAgents()
        self._used: set[Agent] = set()

    async def agent(self, route: Route) -> Agent:
        if route.local_folder:
            found = await self._local.agent(route.local_folder, route.become_user, route.python)
        else:
            session = await self._fleet.session(route.node)
            found = await session.as_user(route.become_user or route.node.login.user, route.python)
        self._used.add(found)
        return found

    async def call_off(self) -> None:
        await asyncio.gather(*(each.call(call_off) for each in self._used), return_exceptions=True)

    async def connect(self, route: Route) -> Connection:
        """One with no agent, for the caller to close."""
        return await self._fleet.dialer.connect(route.node.login)

    async def disconnect(self, route: Route) -> None:
        if not route.local_folder:
            await self._fleet.disconnect(route.node)

    async def close(self) -> None:
        await self._local.close()
