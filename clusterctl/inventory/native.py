"""clusterctl's own YAML format."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from clusterctl import nodeset
from clusterctl.documents.fields import Fields, located, whole_number
from clusterctl.documents.spelling import with_spelled_scalars
from clusterctl.documents.values import Items, Table, Text, is_null
from clusterctl.documents.yaml_file import parse_yaml
from clusterctl.errors import BadInput, Place, suggest
from clusterctl.inventory.address_list import parse_logins
from clusterctl.inventory.login import Login
from clusterctl.inventory.model import DEFAULT_WORK_ROOT, Inventory, Node, valid_address, valid_name, valid_user
from clusterctl.units import parse_duration

FORMAT = 1
MAX_SLOTS = 1024

_TOP_KEYS = ("format", "name", "ssh", "nodes", "head", "work_root", "vars", "lab")
_NODE_KEYS = ("name", "address", "cluster_address", "slots", "groups", "ssh")
_SSH_KEYS = ("user", "port", "key", "jump", "known_hosts", "connect_timeout")


def parse_native(text: str, path: Path) -> Inventory:
    document = parse_yaml(text, str(path), as_written=True)
    if isinstance(document, Items):
        entries, document = document, Table(document.place)
        document["nodes"] = entries
    top = Fields(document, "the inventory", _TOP_KEYS, Place(str(path), 1))
    top.require_format(FORMAT)
    folder = path.resolve().parent
    lab = top.parsed("lab", lambda written: _local_path(written, folder))
    login = _with_ssh_settings(Login("", lab_socket=lab), top, folder)
    nodes: list[Node] = []
    for entry in top.items("nodes"):
        with located(entry.place):
            nodes += _nodes_of(entry, login, folder)
        if len(nodes) > nodeset.MAX_NODES:
            break  # Inventory refuses it; the rest would only cost time.
    inventory = Inventory(
        path,
        tuple(nodes),
        name=top.parsed("name", valid_name) or "default",
        head=top.text("head"),
        work_root=top.parsed("work_root", _remote_folder) or DEFAULT_WORK_ROOT,
        job_vars=with_spelled_scalars(top.mapping("vars")),
        playbook_vars=parse_yaml(text, str(path))["vars"] if top.mapping("vars") else {},
    )
    names = [node.name for node in nodes]
    if inventory.head is not None and inventory.head not in names:
        problem = f"the head '{inventory.head}' is not one of the nodes"
        raise BadInput(problem, suggest(inventory.head, names), top.place_of("head"))
    return inventory


def _nodes_of(entry: Any, login: Login, folder: Path) -> list[Node]:
    if is_null(entry):
        return []
    if isinstance(entry, Text):
        return [Node(each.address, each, entry.place) for each in parse_logins(entry, login)]
    fields = Fields(entry, "a node", _NODE_KEYS, entry.place)
    login = _with_ssh_settings(login, fields, folder)
    logins = fields.parsed("address" if fields.has("address") else "name", lambda text: parse_logins(text, login))
    if not logins:
        raise BadInput("a node has no address", "Give it an 'address'.")
    names = fields.parsed("name", lambda text: [valid_name(name) for name in nodeset.expand(text)])
    peers = fields.parsed("cluster_address", lambda text: [valid_address(one) for one in nodeset.expand(text)])
    for key, values in (("name", names), ("cluster_address", peers)):
        if values is not None and len(values) != len(logins):
            problem = f"'{key}' gives {len(values)} values for {len(logins)} addresses"
            raise BadInput(problem, "Use ranges of the same length.", fields.place_of(key))
    slots = fields.parsed("slots", whole_number(0, MAX_SLOTS))
    with located(fields.place_of("groups")):
        groups = tuple(dict.fromkeys(valid_name(str(name)) for name in fields.texts("groups") if name != "all"))
    return [
        Node(
            names[at] if names else each.address,
            each,
            entry.place,
            peers[at] if peers else None,
            slots,
            groups,
        )
        for at, each in enumerate(logins)
    ]


def _with_ssh_settings(login: Login, owner: Fields, folder: Path) -> Login:
    ssh = Fields(owner.table.get("ssh"), "'ssh'", _SSH_KEYS, owner.place_of("ssh"))
    login = replace(
        login,
        user=ssh.parsed("user", valid_user) or login.user,
        port=ssh.parsed("port", whole_number(1, 65535)) or login.port,
        key=ssh.parsed("key", lambda written: _local_path(written, folder)) or login.key,
        known_hosts=ssh.parsed("known_hosts", lambda written: _local_path(written, folder)) or login.known_hosts,
        connect_timeout=ssh.parsed("connect_timeout", parse_duration) or login.connect_timeout,
    )
    if hops := ssh.parsed("jump", lambda text: parse_logins(text, replace(login, port=22, jump=None))):
        jump = None
        for hop in hops:
            jump = replace(hop, jump=jump)
        login = replace(login, jump=jump)
    return login


def _local_path(written: str, folder: Path) -> Path:
    if "\0" in written:
        raise ValueError("a path")
    return folder / os.path.expanduser(written)


def _remote_folder(written: str) -> str:
    if not written.startswith(("/", "~")) or "\0" in written:
        raise ValueError("a path that starts with / or ~")
    return written
