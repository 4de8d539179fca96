"""A host's variables as far as they can be known with no playbook."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from clusterctl import nodeset
from clusterctl.documents.text import read_bytes
from clusterctl.documents.values import Table, Text
from clusterctl.documents.variable_files import variable_files
from clusterctl.documents.vault import NO_PASSWORDS, Sealed, Vault, is_encrypted
from clusterctl.documents.yaml_file import read_yaml
from clusterctl.errors import BadInput, Place
from clusterctl.inventory.ansible.connection import DISPENSABLE, LOGIN_SETTINGS, VARIABLES
from clusterctl.inventory.model import Inventory, Node, is_ip_address
from clusterctl.inventory.precedence import group_variables
from clusterctl.templating import env_only


class FilesBeside:
    """group_vars/ and host_vars/, less what the Vault's passwords do not open."""

    def __init__(self, inventory: Inventory, vault: Vault = NO_PASSWORDS) -> None:
        self.vault = vault
        folder = inventory.source.parent
        self._folders = {kind: folder / kind for kind in ("group_vars", "host_vars") if (folder / kind).is_dir()}
        self._read: dict[tuple[str, str], Table] = {}
        self.unopened: dict[tuple[str, str], list[Path]] = {}

    def __call__(self, kind: str, names: list[str]) -> Iterator[Table]:
        for name in names if kind in self._folders else ():
            if (kind, name) not in self._read:
                self._read[kind, name] = self.read(kind, name)
            yield self._read[kind, name]

    def read(self, kind: str, name: str, as_written: bool = False) -> Table:
        variables = Table(Place(kind))
        for file in variable_files(self._folders[kind], name) if kind in self._folders else ():
            if not self._opens(read_bytes(file)):
                self.unopened.setdefault((kind, name), []).append(file)
            elif isinstance(content := read_yaml(file, self.vault, as_written=as_written), Table):
                variables.update(content)
                variables.key_places |= content.key_places
            elif content and not as_written:
                raise BadInput("must be a mapping", "Write 'name: value' lines.", Place(str(file), 1))
        return variables

    def _opens(self, data: bytes) -> bool:
        try:
            return not is_encrypted(data) or self.vault.decrypt(data, None) is not None
        except BadInput:
            return False

    def warnings(self) -> list[str]:
        files = dict.fromkeys(file for each in self.unopened.values() for file in each)
        return [f"{file}: is encrypted, so only playbooks see its variables" for file in files]


class HostVariables(Mapping[str, Any]):
    """As a mapping, it is `hostvars`."""

    def __init__(self, inventory: Inventory, files: FilesBeside) -> None:
        self._inventory = inventory
        self._files = files
        self._nodes = {node.name: node for node in inventory.nodes}
        self._of_groups: dict[tuple[str, ...], dict[str, Any]] = {}
        self._ignored: dict[str, list[str]] = {}
        self.misspelt: dict[str, None] = {}
        self._special = {
            "groups": inventory.groups(),
            "hostvars": self,
            "inventory_dir": str(inventory.source.parent),
            "inventory_file": str(inventory.source),
            "lookup": env_only.lookup,
            "query": None,
            "q": None,
        }

    def written_for(self, node: Node) -> dict[str, Any]:
        if node.groups not in self._of_groups:
            self._of_groups[node.groups] = group_variables(self._inventory, node.groups or ["ungrouped"], self._files)
        variables = self._of_groups[node.groups] | node.variables
        for from_files in self._files("host_vars", [node.name]):
            variables |= from_files
        return variables

    def settings_of(self, node: Node) -> tuple[Table, str | None]:
        """The connection variables that have a value, and why the node must not be dialled by them, if that is so."""
        settings, unresolved = Table(node.place), None
        for name, written in self.written_for(node).items():
            if (meant := str(name).lower()) not in VARIABLES:
                continue
            place = getattr(written, "place", None) or getattr(name, "place", node.place)
            if name != meant:
                self.misspelt[f"{place}: {name} is not {meant}, so it has no effect"] = None
                continue
            try:
                is_final = not isinstance(written, Sealed) and not (isinstance(written, Text) and "{" in written)
                value = written if is_final else self[node.name][name]
            except BadInput as error:
                from clusterctl.templating.errors import Runaway  # By now Jinja has been imported.

                if isinstance(error, Runaway):
                    raise
                reason = f"{place}: {name} needs a playbook or a Vault password"
                self._ignored.setdefault(f"{reason}, so elsewhere it is unknown", []).append(node.name)
                unresolved = unresolved if name in DISPENSABLE else reason
                continue
            # `slots` is a common word, and a list by that name is some role's.
            is_another_variable = name == "slots" and isinstance(value, list | dict)
            if isinstance(value, str | int | float | list | dict) and value != "" and not is_another_variable:
                settings[name], settings.key_places[name] = value, place
        return settings, unresolved or self._hidden_from(node, settings)

    def _hidden_from(self, node: Node, settings: Table) -> str | None:
        """A default must not stand in for what an encrypted file may state: it could be another machine or account."""
        unopened = self._files.unopened
        if not unopened or str(settings.get("ansible_connection")).endswith("local"):
            return None
        own = unopened.get(("host_vars", node.name), [])
        files = [*own, *(file for name in ("all", *node.groups) for file in unopened.get(("group_vars", name), []))]
        fields = ("address", "user", "port") if own and not is_ip_address(node.name) else ("user", "port")
        missing = [names[-1] for field in fields if settings.keys().isdisjoint(names := LOGIN_SETTINGS[field][0])]
        return f"{files[0]} is encrypted, and may set its {' and '.join(missing)}" if files and missing else None

    def warnings(self) -> list[str]:
        return [f"{reason} for {nodeset.fold(nodes)}" for reason, nodes in self._ignored.items()]

    def __getitem__(self, name: str) -> Any:
        from clusterctl.templating.ansible import playbook_scope  # Jinja is slow to import, and seldom needed here.

        node = self._nodes[name]
        identity = {
            "inventory_hostname": name,
            "inventory_hostname_short": name if is_ip_address(name) else name.split(".")[0],
            "group_names": list(node.groups) or ["ungrouped"],
        }
        return playbook_scope(self.written_for(node) | identity | self._special, self._files.vault)

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)
