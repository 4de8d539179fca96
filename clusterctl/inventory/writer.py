"""An inventory as a file of each format. Passwords and variables are never written."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from clusterctl.documents.yaml_file import dump_yaml
from clusterctl.errors import BadInput
from clusterctl.inventory.ansible.connection import VARIABLES
from clusterctl.inventory.ansible.ini_format import as_word
from clusterctl.inventory.login import DefaultPort, DefaultUser, Login
from clusterctl.inventory.model import DEFAULT_NAME, DEFAULT_WORK_ROOT, Inventory, Node, one_line
from clusterctl.inventory.pasted import may_be_slots
from clusterctl.inventory.precedence import group_variables
from clusterctl.inventory.ssh_arguments import config_lines, hops_of, quoted, quoted_path, route_arguments, target


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _stated(login: Login) -> dict[str, Any]:
    return _given(
        user=None if isinstance(login.user, DefaultUser) else str(login.user),
        port=None if isinstance(login.port, DefaultPort) else int(login.port),
        key=login.key and one_line(str(login.key.absolute()), "the path of a key"),
    )


def _lines(lines: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _deepspeed(inventory: Inventory, nodes: Sequence[Node]) -> str:
    return _lines([f"{node.name} slots={node.slots or 1}" for node in nodes if node.slots != 0])


def _openmpi(inventory: Inventory, nodes: Sequence[Node]) -> str:
    return _lines([node.name + (f" slots={node.slots}" if node.slots else "") for node in nodes if node.slots != 0])


def _plain(inventory: Inventory, nodes: Sequence[Node]) -> str:
    if len({(node.login.address, node.login.port) for node in nodes}) < len(nodes):
        raise BadInput("a plain list cannot tell apart nodes with one address and port", "Choose another format.")
    targets = [target(node.login) for node in nodes]
    for each in filter(may_be_slots, targets):
        raise BadInput(f"in a plain list, the port of '{each}' could be taken for its slots", "Choose another format.")
    return _lines([each.replace("[", "").removesuffix("]") if each.endswith("]") else each for each in targets])


def _ssh(inventory: Inventory, nodes: Sequence[Node]) -> str:
    keywords = {"user": "User", "port": "Port", "key": "IdentityFile"}
    blocks = []
    for node in nodes:
        lines = [] if node.login.address == node.name else [f"HostName {node.login.address}"]
        lines += [
            f"{keywords[key]} {quoted_path(value) if key == 'key' else quoted(str(value))}"
            for key, value in _stated(node.login).items()
        ]
        lines += config_lines(route_arguments(node.login))
        blocks.append(_lines([f"Host {node.name}", *(f"    {line}" for line in lines)]))
    return "\n".join(blocks)


def _ansible(inventory: Inventory, nodes: Sequence[Node]) -> str:
    lines = ["[all]"]
    for node in nodes:
        stated = _stated(node.login)
        variables = _given(
            ansible_connection="local" if node.login.is_local else None,
            ansible_host=None if node.login.address == node.name else node.login.address,
            ansible_port=stated.get("port"),
            ansible_user=stated.get("user"),
            ansible_ssh_private_key_file=stated.get("key"),
            ansible_ssh_common_args=shlex.join(route_arguments(node.login)) or None,
            slots=node.slots,
            cluster_address=node.cluster_address,
            cluster_python=node.python,
        )
        lines.append(" ".join([node.name, *(f"{name}={as_word(value)}" for name, value in variables.items())]))
    chosen = {node.name for node in nodes}
    for group, members in inventory.groups().items():
        if ":" in group:
            raise BadInput(f"an Ansible group cannot be called '{group}'", "Take the colon out of its name.")
        if group not in ("all", "ungrouped"):
            lines += ["", f"[{group}]", *(name for name in members if name in chosen)]
    return _lines(lines)


def _ssh_settings(login: Login) -> dict[str, Any]:
    return _stated(login) | _given(
        known_hosts=login.known_hosts and str(login.known_hosts),
        connect_timeout=login.connect_timeout and f"{login.connect_timeout:g}s",
        jump=",".join(map(target, hops_of(login))) or None,
        options=shlex.join(login.ssh_arguments) or None,
    )


def _native(inventory: Inventory, nodes: Sequence[Node]) -> str:
    settings = [_ssh_settings(node.login) for node in nodes]
    shared = {key: value for key, value in settings[0].items() if all(each.get(key) == value for each in settings)}
    if "jump" in shared and (jump := nodes[0].login.jump) and jump.key:
        shared["key"] = str(jump.key)  # A jump host uses the key that stands beside it.
    entries = [
        _given(
            name=None if node.name == node.login.address else node.name,
            address=node.login.address,
            local=node.login.is_local or None,
            cluster_address=node.cluster_address,
            slots=node.slots,
            python=node.python,
            groups=list(node.groups) or None,
            ssh={key: value for key, value in own.items() if shared.get(key) != value} or None,
        )
        for node, own in zip(nodes, settings, strict=True)
    ]
    lab = nodes[0].login.lab_socket
    document = _given(
        name=None if inventory.name == DEFAULT_NAME else inventory.name,
        lab=lab and str(lab),
        ssh=shared or None,
        head=next((node.name for node in nodes if node.name == inventory.head), None),
        work_root=None if inventory.work_root == DEFAULT_WORK_ROOT else inventory.work_root,
        nodes=[entry["address"] if len(entry) == 1 else entry for entry in entries],
    )
    return dump_yaml(document)


def _has_other_variables(inventory: Inventory, node: Node) -> bool:
    variables = group_variables(inventory, node.groups or ["ungrouped"], lambda kind, names: ()) | node.variables
    return bool(variables.keys() - VARIABLES or inventory.job_vars.keys() - VARIABLES)


_TRAITS: dict[str, Callable[[Inventory, Node], Any]] = {
    "names": lambda _, node: node.name != node.login.address,
    "addresses": lambda _, node: node.name != node.login.address,
    "users and ports": lambda _, node: _stated(node.login).keys() - {"key"},
    "SSH settings": lambda _, node: node.login.key or route_arguments(node.login),
    "local connections": lambda _, node: node.login.is_local,
    "slots": lambda _, node: node.slots is not None,
    "groups": lambda _, node: node.groups,
    "cluster addresses": lambda _, node: node.cluster_address,
    "Pythons": lambda _, node: node.python,
    "the cluster's name": lambda inventory, _: inventory.name != DEFAULT_NAME,
    "the head": lambda inventory, node: inventory.head == node.name,
    "work_root": lambda inventory, _: inventory.work_root != DEFAULT_WORK_ROOT,
    "Slurm's settings": lambda inventory, _: inventory.slurm is not None,
    "the way into the lab": lambda _, node: node.login.lab_socket,
    "passwords": lambda _, node: node.login.password or node.login.become_password,
    "variables": _has_other_variables,
}


@dataclass(frozen=True)
class Format:
    write: Callable[[Inventory, Sequence[Node]], str]
    holds: frozenset[str]

    def left_out(self, inventory: Inventory, nodes: Sequence[Node]) -> list[str]:
        lacking = {trait: has for trait, has in _TRAITS.items() if trait not in self.holds}
        return [trait for trait, has in lacking.items() if any(has(inventory, node) for node in nodes)]


_LOGINS = frozenset({"names", "addresses", "users and ports", "SSH settings"})
FORMATS = {
    "deepspeed": Format(_deepspeed, frozenset({"names", "slots"})),
    "openmpi": Format(_openmpi, frozenset({"names", "slots"})),
    "plain": Format(_plain, frozenset({"addresses", "users and ports"})),
    "ssh": Format(_ssh, _LOGINS),
    "ansible": Format(_ansible, _LOGINS | {"local connections", "slots", "groups", "cluster addresses", "Pythons"}),
    "yaml": Format(_native, frozenset(_TRAITS) - {"passwords", "variables", "Slurm's settings"}),
}
