"""From what an Ansible inventory declares, and the files beside it, to nodes."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from clusterctl.documents.spelling import with_spelled_scalars
from clusterctl.documents.vault import NO_PASSWORDS, Sealed, Vault
from clusterctl.inventory.ansible.connection import PASSWORDS, with_connection
from clusterctl.inventory.ansible.declarations import Declarations
from clusterctl.inventory.ansible.host_variables import FilesBeside, HostVariables
from clusterctl.inventory.login import Login
from clusterctl.inventory.model import Inventory, Node


def assemble(declared: Declarations, path: Path, job_vars: dict[str, Any]) -> Inventory:
    groups = declared.resolved_groups()
    groups_of: dict[str, list[str]] = {name: [] for name in declared.hosts}
    for name in sorted(groups.keys() - {"ungrouped"}):
        for member in groups[name].members:
            groups_of[member].append(name)
    unknown = Login("")
    nodes = tuple(
        Node(name, unknown, host.place, groups=tuple(groups_of[name]), variables=host.variables)
        for name, host in declared.hosts.items()
    )
    inventory = Inventory(path, nodes, playbook_vars=declared.groups["all"].variables, ansible_groups=groups)
    job_vars = job_vars | with_spelled_scalars(FilesBeside(inventory).read("group_vars", "all", as_written=True))
    job_vars = {name: value for name, value in job_vars.items() if name not in PASSWORDS and not _is_sealed(value)}
    return with_logins(replace(inventory, job_vars=job_vars), NO_PASSWORDS)


def with_logins(inventory: Inventory, vault: Vault) -> Inventory:
    """Each node's login, worked out anew from its variables."""
    files = FilesBeside(inventory, vault)
    variables = HostVariables(inventory, files)
    nodes = tuple(with_connection(node, *variables.settings_of(node)) for node in inventory.nodes)
    warnings = tuple(dict.fromkeys((*inventory.warnings, *variables.misspelt)))
    return replace(inventory, nodes=nodes, warnings=warnings, unread=(*files.warnings(), *variables.warnings()))


def _is_sealed(value: Any) -> bool:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, Sealed) or any(map(_is_sealed, inside))
