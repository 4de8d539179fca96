"""The inventory as understood, whatever format it came in."""

import ipaddress
import os
import re
from collections.abc import Sized
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clusterctl import nodeset
from clusterctl.errors import BadInput, Place
from clusterctl.inventory.login import Login
from clusterctl.inventory.slurm import SlurmSettings
from clusterctl.patterns import match_hosts

DEFAULT_NAME = "default"
DEFAULT_WORK_ROOT = "~/clusterctl"

# These end up in hostfiles and SSH configuration, so they hold nothing that either would interpret.
_NAME = re.compile(r"[A-Za-z0-9_:][A-Za-z0-9_.:-]{0,252}")
_HOST_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")
_GROUP = re.compile(r"[^\s,\[\]!&~-][^\s,\[\]]{0,252}")
# Control characters, and the other characters at which some reader of a generated file would begin a new line.
CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_USER = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@\\$-]{0,255}")


@dataclass(frozen=True)
class Node:
    name: str
    login: Login
    place: Place = field(compare=False)
    cluster_address: str | None = None
    slots: int | None = None
    groups: tuple[str, ...] = ()  # With their ancestors, and without `all` and `ungrouped`.
    variables: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)  # They may hold passwords.
    via: "Node | None" = None  # It cannot be dialled, and what it has left is read through this one.
    python: str | None = None  # For jobs that name none, and for the agent where it finds no other.

    def __hash__(self) -> int:
        return hash(self.name)  # A playbook looks nodes up all the time, and hashing a login is slow.


@dataclass(frozen=True)
class Group:
    """A group of an Ansible inventory."""

    members: tuple[str, ...] = ()  # Its own hosts, then those of its descendants.
    depth: int = 1
    priority: int = 1
    variables: dict[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Inventory:
    """`nodes` is in rank order. Variables come twice: with YAML's types, and with their spelling kept."""

    path: Path
    nodes: tuple[Node, ...]
    name: str = DEFAULT_NAME
    head: str | None = None
    work_root: str = DEFAULT_WORK_ROOT
    playbook_vars: dict[str, Any] = field(default_factory=dict, repr=False)
    job_vars: dict[str, Any] = field(default_factory=dict, repr=False)
    ansible_groups: dict[str, Group] = field(default_factory=dict)  # Without `all`. Empty in the other formats.
    is_file: bool = True  # Otherwise `path` is itself the list of nodes, as in `-i a,b,c`.
    warnings: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()  # Warnings of variables that were passed over. A Vault password may open some.
    slurm: SlurmSettings | None = None  # Then the one node is its login node.

    def __post_init__(self) -> None:
        if not self.nodes:
            raise BadInput("lists no nodes", "Add the nodes' addresses.", Place(str(self.path), 1))
        limit_nodes(self.nodes, self.nodes[: nodeset.MAX_NODES + 1][-1].place)
        seen: dict[str, Node] = {}
        for node in self.nodes:
            if (first := seen.setdefault(node.name, node)) is not node:
                problem = f"the node '{node.name}' is listed twice, first at {first.place}"
                raise BadInput(problem, "Remove one, or give each its own 'name'.", node.place)

    @property
    def source(self) -> Path:
        """What `-i` takes to mean this inventory, from any folder."""
        return self.path.resolve() if self.is_file else self.path

    def groups(self) -> dict[str, list[str]]:
        groups = {"all": [node.name for node in self.nodes]}
        groups |= {name: list(group.members) for name, group in self.ansible_groups.items()}
        for node in self.nodes:
            for group in node.groups:
                if group not in self.ansible_groups:
                    groups.setdefault(group, []).append(node.name)
        return groups

    def select(self, pattern: str | None, others: tuple[Node, ...] = ()) -> tuple[Node, ...]:
        """The nodes that a `--limit` pattern picks, in inventory order, and those of `others` that it names."""
        if pattern is None:
            return self.nodes
        groups = self.groups()
        names = set(match_hosts(pattern, groups, [node.name for node in others], strict=True))
        if not names:
            raise BadInput(f"'{pattern}' leaves no nodes", f"The nodes are {nodeset.fold(groups['all'])}.")
        return tuple(node for node in (*self.nodes, *others) if node.name in names)


def limit_nodes(nodes: Sized, place: Place | None = None) -> None:
    if len(nodes) > nodeset.MAX_NODES:
        raise BadInput(f"lists more than {nodeset.MAX_NODES:,} nodes", "Check the ranges' ends.", place)


def one_line(text: str, what: str) -> str:
    """For a value that is written into other files. The error does not quote it, since it may be a key's content."""
    if found := CONTROL.search(text):
        kind = "a line break" if found[0] in "\r\n" else f"the control character {found[0]!a}"
        raise BadInput(
            f"{what} has {kind} in it", "Take that out. In YAML, write the value on one line in single quotes."
        )
    return text


def local_path(written: str, folder: Path = Path()) -> Path:
    return Path(one_line(str(folder / os.path.expanduser(written)), "the path"))


def valid_python(path: str) -> str:
    """It passes through the login shell, and csh and fish would change these characters even between quotes."""
    if not re.fullmatch(r"~?/[^!\\]*[^!\\/]", one_line(path, "the path of a Python")):
        raise ValueError("the path of a program that starts with / or ~/, and has no '!' or backslash")
    return path


def valid_group(name: str) -> str:
    if not _GROUP.fullmatch(one_line(name, "a group's name")):
        raise BadInput(f"'{name}' cannot be a group's name", "Use letters, digits and '_'.")
    return name


def refuse_password(user: str, what: str = "an address") -> None:
    """Before any message quotes `user:password`."""
    if ":" in user:
        raise BadInput(f"{what} has a password in it", "Give it with --ask-pass or $CLUSTERCTL_SSH_PASSWORD.")


def valid_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        refuse_password(name.rpartition("@")[0], "a name")
        raise BadInput(f"'{name}' cannot be a name", "Use letters, digits, '.', '_' and, after the first, '-'.")
    return name


def valid_user(user: str) -> str:
    if not _USER.fullmatch(user):
        refuse_password(user, "a user name")
        raise BadInput(f"'{user}' cannot be a user name", "Give the name that you use with ssh.")
    return user


def is_ip_address(text: str) -> bool:
    if ":" not in text and not text[:1].isdigit():
        return False  # For a name, ipaddress raises three exceptions, which is slow.
    try:
        ipaddress.ip_address(text)
    except ValueError:
        return False
    return "%" not in text


def valid_address(address: str) -> str:
    refuse_password(address.rpartition("@")[0])
    # Resolvers read `10.1` and `10.0.0.010` as other addresses than the one that was meant.
    is_host_name = _HOST_NAME.fullmatch(address) and not re.fullmatch(r"[0-9.]+", address)
    if re.fullmatch(r"[0-9.]+\.[0-9]+-[0-9.]+", address):
        raise BadInput(f"'{address}' is not an address", "Write a range with brackets: 198.51.100.[11-14].")
    labels_fit = all(0 < len(label) < 64 for label in address.removesuffix(".").split("."))
    if not is_ip_address(address) and not (is_host_name and labels_fit):
        fix = "None begins with '-', which ssh would take for an option." if address[:1] == "-" else ""
        raise BadInput(f"'{address}' is not a host name or an IP address", fix or "Check its spelling.")
    return address
