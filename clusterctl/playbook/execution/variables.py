"""What a template can see on each node, in Ansible's order of precedence."""

import re
import shlex
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from clusterctl.documents.values import Text
from clusterctl.documents.variable_files import variable_files
from clusterctl.errors import Place
from clusterctl.inventory.login import DefaultPort, DefaultUser
from clusterctl.inventory.model import Inventory, Node
from clusterctl.inventory.peers import peer_address
from clusterctl.inventory.precedence import group_variables
from clusterctl.playbook.execution.routes import CONTROLLER, OWN_SSH_ARGUMENTS
from clusterctl.playbook.loading.loader import find_vars_file
from clusterctl.playbook.loading.sources import Sources
from clusterctl.playbook.model import Inherited, Play, Role, merged
from clusterctl.ssh.dialer import Dialer
from clusterctl.templating.ansible import playbook_scope
from clusterctl.templating.scope import Scope, UndefinedVariable

ANSIBLE_VERSION = {"full": "2.19.0", "major": 2, "minor": 19, "revision": 0, "string": "2.19.0"}
_AS_ANSIBLE_HOST = Text("{{ ansible_host }}", Place("ansible_ssh_host"))

# A node's facts must not be able to say where, or as whom, its later tasks run.
_NOT_A_FACT = re.compile(
    r"ansible_(connection|host|port|user|private_key_file|become.*|.*_interpreter|password|ssh_(?!host_key_).*)"
    r"|ansible_(sudo|shell)_.*|clusterctl_ssh_options|ansible_facts|inventory_hostname.*|group_names"
)


@dataclass
class _RuntimeVariables:
    facts: dict[str, Any] = field(default_factory=dict)  # As a module returned them, and under `ansible_facts`.
    included: dict[str, Any] = field(default_factory=dict)  # By include_vars.
    assigned: dict[str, Any] = field(default_factory=dict)  # By set_fact and register.
    identity: dict[str, Any] = field(default_factory=dict)


@dataclass
class PlayState:
    """A play while it runs."""

    play: Play
    roles: list[Role]
    special: dict[str, Any] = field(default_factory=dict)


class Variables:
    def __init__(self, inventory: Inventory, sources: Sources, dialer: Dialer) -> None:
        options = sources.options
        self._inventory = inventory
        self._sources = sources
        self._dialer = dialer
        self._nodes = {CONTROLLER.name: CONTROLLER} | {node.name: node for node in inventory.nodes}
        self._runtime: dict[Node, _RuntimeVariables] = {}
        self._from_files: dict[tuple[Path, str, str], dict[str, Any]] = {}
        self._from_inventory: dict[tuple[Path, Node], dict[str, Any]] = {}
        self._everywhere: dict[str, Any] = {
            "ansible_check_mode": options.check,
            "ansible_diff_mode": options.diff,
            "ansible_forks": options.settings.get("throttle") or len(inventory.nodes),
            "ansible_inventory_sources": [str(inventory.source)],
            "ansible_playbook_python": sys.executable,
            "ansible_run_tags": sorted(options.tags) or ["all"],
            "ansible_skip_tags": sorted(options.skip_tags),
            "ansible_verbosity": options.verbosity,
            "ansible_version": ANSIBLE_VERSION,
            "clusterctl_cluster": inventory.name,
            "clusterctl_work_root": inventory.work_root,
            "groups": {"ungrouped": [node.name for node in inventory.nodes if not node.groups]} | inventory.groups(),
            "inventory_dir": str(inventory.path.resolve().parent),
            "inventory_file": str(inventory.source),
        } | ({"ansible_limit": options.limit} if options.limit else {})

    def node_called(self, name: str, by_address: bool = True) -> Node | None:
        if name in self._nodes or name in ("127.0.0.1", "::1"):
            return self._nodes.get(name, CONTROLLER)
        at_address = [node for node in self._inventory.nodes if node.login.address == name] if by_address else []
        return at_address[0] if len(at_address) == 1 else None

    def _of(self, node: Node) -> _RuntimeVariables:
        if node not in self._runtime:
            self._runtime[node] = _RuntimeVariables()
            self.add_facts(node, {})
        return self._runtime[node]

    def add_facts(self, node: Node, returned: dict[str, Any]) -> None:
        runtime = self._of(node)
        facts = runtime.facts.get("ansible_facts", {}) | {
            name if name == "ansible_local" else name.removeprefix("ansible_"): value
            for name, value in returned.items()
        }
        injected = returned.keys() if self._sources.options.inject_facts else returned.keys() & {"ansible_local"}
        runtime.facts |= {name: returned[name] for name in injected if not _NOT_A_FACT.fullmatch(name)}
        runtime.facts["ansible_facts"] = facts
        whereabouts = facts.get("clusterctl_whereabouts")
        runtime.identity = {
            "inventory_hostname": node.name,
            "inventory_hostname_short": node.name if re.fullmatch(r"[\d.]+", node.name) else node.name.split(".")[0],
            "group_names": [] if node is CONTROLLER else sorted(node.groups) or ["ungrouped"],
            "clusterctl_peer_address": peer_address(
                node, whereabouts, () if node is CONTROLLER else self._inventory.nodes
            ),
            "clusterctl_peer_port": (whereabouts and whereabouts["port"]) or node.login.port,
            "clusterctl_host_keys": [] if node is CONTROLLER else self._dialer.host_keys(node.login),
            "clusterctl_login_key": self._dialer.key_to_install(node.login),
        }
        if node.slots is not None:
            runtime.identity["clusterctl_slots"] = node.slots
        elif "clusterctl_accelerators" in facts:
            runtime.identity["clusterctl_slots"] = facts["clusterctl_accelerators"] or 1

    def forget_facts(self, node: Node) -> None:
        self._of(node).facts = {}
        self.add_facts(node, {})

    def include(self, node: Node, values: dict[str, Any]) -> None:
        self._of(node).included.update(values)

    def assign(self, node: Node, values: dict[str, Any]) -> None:
        self._of(node).assigned.update(values)

    def inventory_variables(self, node: Node, playbook_folder: Path) -> dict[str, Any]:
        """With group_vars and host_vars from beside the inventory, and then from beside the playbook."""
        if (playbook_folder, node) not in self._from_inventory:

            def files(kind: str, names: list[str]) -> Iterator[dict[str, Any]]:
                for folder in (*beside_inventory, playbook_folder):
                    for key in ((folder, kind, name) for name in names):
                        if key not in self._from_files:
                            found = variable_files(folder / kind, key[2])
                            self._from_files[key] = merged(*map(self._sources.variables, found))
                        yield self._from_files[key]

            beside_inventory = [Path(self._everywhere["inventory_dir"])] if self._inventory.is_file else []
            from_groups = group_variables(self._inventory, self._of(node).identity["group_names"], files)
            # An Ansible inventory's login was worked out from its variables, so it only fills in for them.
            login_ranks_lowest = self._inventory.ansible_groups and node is not CONTROLLER
            layers = (
                (_stated_login(node), from_groups)
                if login_ranks_lowest
                else (from_groups, _stated_login(node), _stated_options(node))
            )
            self._from_inventory[playbook_folder, node] = merged(
                *layers, node.variables, *files("host_vars", [node.name])
            )
        return self._from_inventory[playbook_folder, node]

    def _outside_plays(self, name: str, playbook_folder: Path) -> Scope:
        if not (node := self.node_called(name, by_address=False)):
            raise KeyError(name)
        runtime = self._of(node)
        lower = (_login_defaults(node, {}), self.inventory_variables(node, playbook_folder), runtime.facts)
        upper = (runtime.included, runtime.assigned, self._sources.options.variables, runtime.identity)
        variables = _OfOneHost(merged(*lower, *upper, self._special(playbook_folder)))
        return playbook_scope(variables, self._sources.options.vault)

    def _special(self, playbook_folder: Path) -> dict[str, Any]:
        hostvars = _HostVars(lambda name: self._outside_plays(name, playbook_folder), self._everywhere["groups"]["all"])
        return self._everywhere | {"hostvars": hostvars, "playbook_dir": str(playbook_folder)}

    def play_scope(self, play: Play, node: Node | None = None) -> Scope:
        """Before the play has begun. Without a node it is for the play's own keywords."""
        return self.scope(node, PlayState(play, list(play.roles)), play.keywords)

    def scope(self, node: Node | None, state: PlayState, keywords: Inherited) -> Scope:
        play, folder = state.play, keywords.playbook_folder
        runtime = self._of(node) if node else _RuntimeVariables()
        lower = merged(
            _login_defaults(node, keywords.settings) if node else {},
            play.configured_variables,
            self._sources.options.default_variables,
            *(role.all_defaults for role in state.roles),
            keywords.role_defaults,
            self.inventory_variables(node, folder) if node else {},
            runtime.facts,
            play.vars,
        )
        upper = merged(
            *(role.all_vars for role in state.roles),
            keywords.role_vars,
            keywords.vars,
            runtime.included,
            runtime.assigned,
            keywords.parameters,
            self._sources.options.variables,
            runtime.identity,
            self._special(folder),
            state.special,
            _role_and_path_variables(keywords),
        )
        vault = self._sources.options.vault
        for names in play.vars_files:
            try:
                spelled = playbook_scope(lower | upper, vault).resolve(list(names))
            except UndefinedVariable as error:
                if runtime.facts.get("ansible_facts"):  # Until then, it may be named after a fact.
                    warnings.warn(
                        f"{names[0].place}: {error.problem}, so this file of variables is not read", stacklevel=1
                    )
                continue
            lower |= self._sources.variables(find_vars_file(list(map(str, spelled)), keywords, names[0].place))
        lower.update(upper)
        return playbook_scope(lower, vault)


def _login_defaults(node: Node, settings: dict[str, Any]) -> dict[str, Any]:
    """Any variable of these names outranks them."""
    user, port = settings.get("remote_user", str(node.login.user)), settings.get("port", node.login.port)
    defaults = {"ansible_connection": settings.get("connection", "ssh"), "ansible_user": user, "ansible_port": port}
    return defaults | {"ansible_host": node.login.address, "ansible_ssh_host": _AS_ANSIBLE_HOST}


def _stated_login(node: Node) -> dict[str, Any]:
    login = node.login
    stated = {
        "ansible_connection": "local" if node is CONTROLLER or login.is_local else None,
        "ansible_host": None if (login.alias or login.address) == node.name else login.address,
        "ansible_port": None if isinstance(login.port, DefaultPort) else login.port,
        "ansible_user": None if isinstance(login.user, DefaultUser) else login.user,
        "ansible_ssh_private_key_file": login.key and str(login.key),
        "ansible_ssh_timeout": login.connect_timeout,
        "ansible_python_interpreter": sys.executable if node is CONTROLLER else None,
    }
    return {name: value for name, value in stated.items() if value is not None}


def _stated_options(node: Node) -> dict[str, Any]:
    return {OWN_SSH_ARGUMENTS: shlex.join(node.login.ssh_arguments)} if node.login.ssh_arguments else {}


def _role_and_path_variables(keywords: Inherited) -> dict[str, Any]:
    special: dict[str, Any] = {"ansible_search_path": [str(folder) for folder in keywords.folders]}
    if keywords.roles:
        parents, role = keywords.including_roles, keywords.roles[-1]
        special |= {"role_name": role.name, "ansible_role_name": role.name, "role_path": str(role.folder)}
        if parents:
            special["ansible_parent_role_names"] = [each.name for each in reversed(parents)]
    return special


class _OfOneHost(dict[str, Any]):
    """Its templates can use `hostvars`, but that is not listed among its variables, or they would hold themselves."""

    def __iter__(self) -> Iterator[str]:
        return (name for name in super().__iter__() if name != "hostvars")

    def __len__(self) -> int:
        return super().__len__() - 1


class _HostVars(Mapping[str, Scope]):
    def __init__(self, scope_of: Callable[[str], Scope], names: list[str]) -> None:
        self._scope_of = scope_of
        self._names = names

    def __getitem__(self, name: str) -> Scope:
        return self._scope_of(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
