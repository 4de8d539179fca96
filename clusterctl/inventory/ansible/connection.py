"""A node's login and slots, from its Ansible variables."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from clusterctl.documents.fields import located, whole_number
from clusterctl.documents.values import Table
from clusterctl.errors import BadInput
from clusterctl.inventory.keys import MAX_SLOTS
from clusterctl.inventory.login import Login
from clusterctl.inventory.model import Node, local_path, valid_address, valid_python, valid_user
from clusterctl.inventory.ssh_arguments import split_arguments


def is_local_connection(connection: str) -> bool:
    kind = connection.removeprefix("ansible.builtin.").removeprefix("ansible.legacy.")
    if kind not in ("local", "ssh", "smart", "paramiko", "paramiko_ssh"):
        fix = "clusterctl connects with 'ssh' or 'local'. Keep other hosts in an inventory of their own."
        raise BadInput(f"the connection type '{connection}' is not supported", fix)
    return kind == "local"


_PASSWORD = ("ansible_ssh_password", "ansible_ssh_pass", "ansible_password")
_BECOME_PASSWORD = ("ansible_sudo_pass", "ansible_become_pass", "ansible_become_password")
PASSWORDS = (*_PASSWORD, *_BECOME_PASSWORD)

# Of several names for one setting, the first that is set wins, wherever it is set.
_Settings = dict[str, tuple[tuple[str, ...], Callable[[str], Any]]]
# These may also be set by a playbook.
LOGIN_SETTINGS: _Settings = {
    "address": (("ansible_ssh_host", "ansible_host"), valid_address),
    "port": (("ansible_ssh_port", "ansible_port"), whole_number(1, 65535)),
    "user": (("ansible_ssh_user", "ansible_user"), valid_user),
    "key": (("ansible_ssh_private_key_file", "ansible_private_key_file"), local_path),
    "connect_timeout": (("ansible_ssh_timeout",), whole_number(1, 86400)),
    "password": (_PASSWORD, str),
    "become_password": (_BECOME_PASSWORD, str),
}
SSH_ARGUMENTS = ("ansible_ssh_args", "ansible_ssh_common_args", "ansible_ssh_extra_args")
_SETTINGS: _Settings = {
    **LOGIN_SETTINGS,
    **{name: ((name,), split_arguments) for name in SSH_ARGUMENTS},
    "is_local": (("ansible_connection",), is_local_connection),
    "slots": (("slots",), whole_number(0, MAX_SLOTS)),
    "cluster_address": (("cluster_address",), valid_address),
    "python": (("cluster_python",), valid_python),
}
VARIABLES = frozenset(name for names, _ in _SETTINGS.values() for name in names)
# Without one of these a login only fails. Without any other, the wrong machine or account might be used.
DISPENSABLE = frozenset((*PASSWORDS, *LOGIN_SETTINGS["key"][0], *LOGIN_SETTINGS["connect_timeout"][0]))


def with_connection(node: Node, settings: Table, unresolved: str | None) -> Node:
    """`settings` has those of VARIABLES that are set, with their templates filled in."""
    found = {}
    for field, (names, parse) in _SETTINGS.items():
        if name := next(filter(settings.__contains__, names), None):
            with located(settings.place_of(name)):
                found[field] = parsed(name, settings[name], parse)
    of_node = {field: found.pop(field, None) for field in ("slots", "cluster_address", "python")}
    arguments = tuple(word for field in SSH_ARGUMENTS for word in found.pop(field, ()))
    if "address" not in found:
        with located(node.place):
            found["address"] = valid_address(node.name)
    login = Login(ssh_arguments=arguments, unresolved=unresolved, **found)
    return replace(node, login=login, **of_node)


def parsed(name: str, value: Any, parse: Callable[[str], Any]) -> Any:
    if isinstance(value, dict | list):
        raise BadInput(f"'{name}' must be a single value", "If it is meant as text, put quotes around it.")
    try:
        return parse(str(value))
    except ValueError as expected:
        raise BadInput(f"'{name}' must be {expected}, but is '{value}'") from None
    except BadInput as error:
        if "#" in str(value):
            error.fix = "Under [GROUP:vars], a '#' after a value is part of it. Give the comment its own line."
        raise
