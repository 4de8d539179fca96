"""clusterctl's own YAML format."""

import functools
import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from clusterctl import nodeset
from clusterctl.documents.fields import Fields, located
from clusterctl.documents.spelling import with_spelled_scalars
from clusterctl.documents.values import Items, Table, Text, is_null
from clusterctl.documents.yaml_file import parse_yaml
from clusterctl.errors import BadInput, Place, suggest
from clusterctl.inventory import pasted
from clusterctl.inventory.address_list import parse_entry, parse_logins
from clusterctl.inventory.ansible.connection import PASSWORDS
from clusterctl.inventory.keys import INVENTORY, NODE, SLURM_LOGIN, SSH
from clusterctl.inventory.login import DefaultPort, Login
from clusterctl.inventory.model import (
    DEFAULT_NAME,
    DEFAULT_WORK_ROOT,
    Inventory,
    Node,
    local_path,
    one_line,
    valid_address,
    valid_group,
    valid_name,
    valid_python,
    valid_user,
)
from clusterctl.inventory.slurm import read_slurm
from clusterctl.inventory.ssh_arguments import split_arguments

FORMAT = 1


def parse_native(text: str, path: Path) -> Inventory:
    document = parse_yaml(text, str(path), as_written=True)
    if isinstance(document, Items):
        document = Table(document.place, {"nodes": document})
    top = INVENTORY.fields(document, Place(str(path), 1))
    top.require_format(FORMAT)
    folder = path.resolve().parent
    lab = top.parsed("lab", lambda written: local_path(written, folder))
    login = _with_ssh_settings(Login("", lab_socket=lab), top, folder)
    nodes: list[Node] = []
    for entry in top.items("nodes"):
        with located(entry.place):
            nodes += _nodes_of(entry, login, folder)
        if len(nodes) > nodeset.MAX_NODES:
            break  # Inventory refuses it; the rest would only cost time.
    slurm = SLURM_LOGIN.fields(top.table["slurm"], top.place_of("slurm")) if "slurm" in top.table else None
    variables = with_spelled_scalars(top.mapping("vars"))
    inventory = Inventory(
        path,
        (_login_node(top, slurm, login, folder),) if slurm else tuple(nodes),
        slurm=read_slurm(slurm) if slurm else None,
        name=top.parsed("name", valid_name) or DEFAULT_NAME,
        head=top.text("head"),
        work_root=top.parsed("work_root", _remote_folder) or DEFAULT_WORK_ROOT,
        job_vars={name: value for name, value in variables.items() if name not in PASSWORDS},
        playbook_vars=parse_yaml(text, str(path))["vars"] if top.mapping("vars") else {},
    )
    names = [node.name for node in nodes]
    if inventory.head is not None and inventory.head not in names:
        problem = f"the head '{inventory.head}' is not one of the nodes"
        raise BadInput(problem, suggest(inventory.head, names), top.place_of("head"))
    return inventory


def _login_node(top: Fields, slurm: Fields, login: Login, folder: Path) -> Node:
    for key in filter(top.has, ("nodes", "head")):
        raise BadInput(
            f"an inventory with 'slurm' has no '{key}'", "Slurm knows the nodes. Keep one.", top.place_of(key)
        )
    with located(slurm.place_of("login")):
        nodes = _nodes_of(slurm.table.get("login"), login, folder)
        if len(nodes) != 1:
            raise BadInput(
                "'slurm' needs one 'login' node", "Give its address. For this machine: {name: here, local: true}"
            )
    return replace(nodes[0], slots=0)


def _nodes_of(entry: Any, login: Login, folder: Path) -> list[Node]:
    if is_null(entry):
        return []
    if isinstance(entry, Text):
        pasted.refuse_row(entry)
        return [Node(each.address, each, entry.place) for each in parse_entry(entry, login)]
    fields = NODE.fields(entry, entry.place)
    login = replace(_with_ssh_settings(login, fields, folder), is_local=NODE.read(fields, "local"))
    logins = fields.parsed("address" if fields.has("address") else "name", lambda text: parse_logins(text, login))
    if not logins:
        raise BadInput("a node has no address", "Give it an 'address'.")
    names = fields.parsed("name", lambda text: [valid_name(name) for name in nodeset.expand(text)])
    peers = fields.parsed("cluster_address", lambda text: [valid_address(one) for one in nodeset.expand(text)])
    for key, values in (("name", names), ("cluster_address", peers)):
        if values is not None and len(values) != len(logins):
            problem = f"'{key}' gives {len(values)} values for {len(logins)} addresses"
            raise BadInput(problem, "Use ranges of the same length.", fields.place_of(key))
    slots = NODE.read(fields, "slots")
    with located(fields.place_of("groups")):
        groups = tuple(dict.fromkeys(valid_group(str(name)) for name in fields.texts("groups") if name != "all"))
    alike = functools.partial(Node, slots=slots, groups=groups, python=fields.parsed("python", valid_python))
    return [
        alike(names[at] if names else each.address, each, entry.place, peers[at] if peers else None)
        for at, each in enumerate(logins)
    ]


def _with_ssh_settings(login: Login, owner: Fields, folder: Path) -> Login:
    written = owner.table.get("ssh")
    if isinstance(written, Table) and "password" in written:
        fix = "Give it with --ask-pass or $CLUSTERCTL_SSH_PASSWORD."
        raise BadInput("this format takes no passwords", fix, written.place_of("password"))
    ssh = SSH.fields(written, owner.place_of("ssh"))
    login = replace(
        login,
        user=ssh.parsed("user", valid_user) or login.user,
        port=SSH.read(ssh, "port") or login.port,
        key=ssh.parsed("key", lambda written: local_path(written, folder)) or login.key,
        known_hosts=ssh.parsed("known_hosts", lambda written: local_path(written, folder)) or login.known_hosts,
        connect_timeout=SSH.read(ssh, "connect_timeout") or login.connect_timeout,
        ssh_arguments=_ssh_arguments(ssh) if ssh.has("options") else login.ssh_arguments,
    )
    for_hops = replace(login, port=DefaultPort(22), jump=None, ssh_arguments=())
    if hops := ssh.parsed("jump", lambda text: parse_logins(text, for_hops, are_nodes=False)):
        jump = None
        for hop in hops:
            jump = replace(hop, jump=jump)
        login = replace(login, jump=jump)
    return login


def _ssh_arguments(ssh: Fields) -> tuple[str, ...]:
    """In a list, an item is one argument, or a flag and its value: `-o ProxyCommand=nc %h %p`."""
    if isinstance(ssh.table["options"], str):
        return ssh.parsed("options", split_arguments) or ()
    items = [item.split(None, 1) if re.match(r"-[a-zA-Z]\s", item) else [item] for item in ssh.texts("options")]
    with located(ssh.place_of("options")):
        return split_arguments(shlex.join(word for words in items for word in words))


def _remote_folder(written: str) -> str:
    if not written.startswith(("/", "~")):
        raise ValueError("a path that starts with / or ~")
    return one_line(written, "'work_root'")
