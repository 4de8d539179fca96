"""Where and as whom a task runs, and the agent that serves it there."""

import asyncio
import contextlib
import sys
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clusterctl.errors import Place, Unsupported
from clusterctl.fleet import Fleet
from clusterctl.inventory.ansible.connection import LOGIN_SETTINGS, SSH_ARGUMENTS, parsed
from clusterctl.inventory.login import Login
from clusterctl.inventory.model import Node, valid_user
from clusterctl.inventory.ssh_arguments import asks_for_agent, side_effects, split_arguments
from clusterctl.node.agent import cancel
from clusterctl.playbook.loading.ansible_config import FACTS_MODULES, SSH_PROGRAMS, SUDO_FLAGS, SUDO_PROGRAMS
from clusterctl.playbook.loading.keywords import setting, value_of
from clusterctl.playbook.loading.value_checks import listed
from clusterctl.playbook.model import Inherited
from clusterctl.session.agent import Agent
from clusterctl.session.commands import Command
from clusterctl.session.remote import Session, sudo_to
from clusterctl.ssh.programs import local_connection
from clusterctl.templating.scope import Scope

# What `localhost` means unless a node has that name.
CONTROLLER = Node("localhost", Login("127.0.0.1"), Place("localhost"))

# A native inventory's `ssh.options`. Ansible's variables add to them.
OWN_SSH_ARGUMENTS = "clusterctl_ssh_options"

# These would change how a task runs. Each is refused, unless it has one of these values.
_FIXED: dict[str, tuple[str, ...]] = {"ansible_async_dir": ("~/.ansible_async",)}
_FIXED_FOR_SUDO: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("ansible_become_exe", "ansible_sudo_exe"), SUDO_PROGRAMS),
    **dict.fromkeys(("ansible_become_flags", "ansible_sudo_flags"), SUDO_FLAGS),
    "ansible_sudo_chdir": (),
}
_FIXED_FOR_SSH: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("ansible_private_key", "ansible_ssh_private_key", "ansible_ssh_pkcs11_provider"), ()),
    **dict.fromkeys((f"ansible_paramiko_{name}" for name in ("host", "port", "user", "proxy_command")), ()),
    "ansible_ssh_executable": SSH_PROGRAMS,
}


@dataclass(frozen=True)
class Route:
    node: Node
    local_folder: Path | None  # Set if the task runs on the controller, where it starts in the playbook's folder.
    become_user: str | None
    python: str | None
    shell: str


def route_to(node: Node, keywords: Inherited, scope: Scope, own: Scope) -> Route:
    """`own` has the variables of the node, which may be a delegate. They outrank keywords of the same meaning."""

    def chosen(keyword: str, default: Any) -> Any:
        by_variable = value_of(keyword, own.get(f"ansible_{keyword}"), None)
        return setting(keywords, keyword, scope, default) if by_variable is None else by_variable

    become_user = None
    if chosen("become", False):
        chosen("become_method", None)  # Any but sudo is refused.
        _refuse_others(_FIXED_FOR_SUDO, own)
        become_user = valid_user(str(own.get("ansible_sudo_user") or chosen("become_user", "root")))
    python = str(own.get("ansible_python_interpreter") or "auto").removeprefix("/usr/bin/env ")
    is_local = node.login.is_local or chosen("connection", "ssh").endswith("local")
    _refuse_others(_FIXED if is_local else _FIXED | _FIXED_FOR_SSH, own)
    if not is_local:
        _refuse_side_effects(own)
    return Route(
        _with_login(node, own),
        keywords.playbook_folder if is_local else None,
        become_user,
        None if python.startswith("auto") else python,
        str(own.get("ansible_shell_executable") or "/bin/sh"),
    )


def _refuse_others(fixed: dict[str, tuple[str, ...]], scope: Scope) -> None:
    for name in filter(scope.__contains__, fixed):
        if scope[name] and scope[name] not in fixed[name]:
            problem = f"clusterctl cannot honour the variable {name}"
            raise Unsupported(problem, f"If the task does not depend on it, add -e {name}=", scope.place_of(name))


def refuse_other_facts_modules(scope: Scope) -> None:
    chosen = scope.get("ansible_facts_modules") or []
    if any(str(name).rpartition(".")[2] not in FACTS_MODULES for name in listed(chosen)):
        problem = "clusterctl cannot honour the variable ansible_facts_modules"
        fix = "Take it out, and run each of those modules as a task."
        raise Unsupported(problem, fix, scope.place_of("ansible_facts_modules"))


def _ssh_arguments(scope: Scope, names: tuple[str, ...]) -> tuple[str, ...]:
    words = " ".join(str(scope.get(name) or "") for name in names).strip()
    return tuple(parsed("ansible_ssh_args", words, split_arguments)) if words else ()


def _refuse_side_effects(scope: Scope) -> None:
    """Only in Ansible's variables. Those of an SSH configuration are for the user's own sessions."""
    for name in side_effects(_ssh_arguments(scope, SSH_ARGUMENTS)):
        fix = "Take it out. A port can be forwarded by an ssh of its own, and a variable set with 'environment'."
        raise Unsupported(f"clusterctl cannot honour {name} in the arguments for ssh", fix)


def _with_login(node: Node, scope: Scope) -> Node:
    login, changes = node.login, {}
    for field, (names, parse) in LOGIN_SETTINGS.items():
        for name in filter(scope.__contains__, names):
            if value := scope[name]:
                # What the login has already may be a default, which the SSH config outranks.
                if str(value) != str(getattr(login, field)) and not (field == "address" and value == login.alias):
                    changes[field] = parsed(name, value, parse)
                break
    if "address" in changes:
        changes["alias"] = None
    if arguments := _ssh_arguments(scope, (OWN_SSH_ARGUMENTS, *SSH_ARGUMENTS)):
        changes |= {"ssh_arguments": arguments, "forwards_agent": asks_for_agent(arguments)}
    if login.unresolved:
        changes["unresolved"] = None
    return replace(node, login=replace(login, **changes)) if changes else node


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

    async def cancel(self) -> None:
        await asyncio.gather(*(each.call(cancel) for each in self._used), return_exceptions=True)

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
