"""What a template can see on each node, in Ansible's order of precedence."""

import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from clusterctl.inventory.model import Inventory, Login, Node
from clusterctl.inventory.peers import peer_address
from clusterctl.playbook.model import Play, Task
from clusterctl.templating.ansible import playbook_scope
from clusterctl.templating.scope import Scope


@dataclass
class _Learned:
    facts: dict[str, Any] = field(default_factory=dict)  # Under both of their spellings.
    assigned: dict[str, Any] = field(default_factory=dict)  # By set_fact and register.
    identity: dict[str, Any] = field(default_factory=dict)


class Variables:
    def __init__(
        self,
        inventory: Inventory,
        extra: dict[str, Any],
        check: bool,
        host_keys: Callable[[Login], list[str]],
    ) -> None:
        self._inventory = inventory
        self._extra = extra
        self._host_keys = host_keys
        self._learned = {node.name: _Learned() for node in inventory.nodes}
        self._everywhere = {
            "ansible_check_mode": check,
            "ansible_playbook_python": sys.executable,
            "clusterctl_cluster": inventory.name,
            "clusterctl_work_root": inventory.work_root,
            "groups": inventory.groups(),
            "inventory_dir": str(inventory.path.resolve().parent),
        }
        self._hostvars = _HostVars(self._outside_plays, list(self._learned))
        for node in inventory.nodes:
            self.learn_facts(node, {})

    def learn_facts(self, node: Node, facts: dict[str, Any]) -> None:
        learned = self._learned[node.name]
        as_returned = learned.facts | facts
        facts = learned.facts.get("ansible_facts", {}) | {
            name if name == "ansible_local" else name.removeprefix("ansible_"): value for name, value in facts.items()
        }
        learned.facts = as_returned | {"ansible_facts": facts}
        whereabouts = facts.get("clusterctl_whereabouts")
        learned.identity = {
            "inventory_hostname": node.name,
            "group_names": sorted(node.groups) or ["ungrouped"],
            "ansible_host": node.login.address,
            "ansible_port": node.login.port,
            "ansible_user": node.login.user,
            "clusterctl_peer_address": peer_address(node, whereabouts),
            "clusterctl_peer_port": (whereabouts and whereabouts["port"]) or node.login.port,
            "clusterctl_host_keys": self._host_keys(node.login),
        }
        if node.slots is not None:
            learned.identity["clusterctl_slots"] = node.slots
        elif "clusterctl_accelerators" in facts:
            learned.identity["clusterctl_slots"] = facts["clusterctl_accelerators"] or 1

    def assign(self, node: Node, values: dict[str, Any]) -> None:
        self._learned[node.name].assigned.update(values)

    def _outside_plays(self, name: str) -> Scope:
        learned = self._learned[name]
        layers = (self._extra, learned.assigned, learned.facts, self._inventory.playbook_vars)
        return playbook_scope(ChainMap(self._everywhere, learned.identity, *layers))

    def scope(self, node: Node, play: Play, task: Task, active: list[str], local: dict[str, Any]) -> Scope:
        """`local` holds the loop's item, and the result while conditions look at it."""
        learned = self._learned[node.name]
        own_role = [task.keywords.role] if task.keywords.role else []
        roles = [*own_role, *reversed(play.roles)]
        special = {"hostvars": self._hostvars, "ansible_play_hosts": active, "playbook_dir": str(play.folder)}
        if own_role:
            special["role_path"] = str(own_role[0].folder)
        return playbook_scope(
            ChainMap(
                local,
                special,
                self._everywhere,
                learned.identity,
                self._extra,
                learned.assigned,
                task.keywords.vars,
                *(role.vars for role in roles),
                play.vars,
                learned.facts,
                self._inventory.playbook_vars,
                *(role.defaults for role in roles),
            )
        )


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
