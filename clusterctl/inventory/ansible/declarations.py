"""The hosts and groups that an Ansible inventory declares, in either syntax, and the tree that they form."""

import graphlib
import itertools
from dataclasses import dataclass, field
from typing import Any

from clusterctl.documents.fields import located
from clusterctl.errors import BadInput, Place
from clusterctl.inventory.address_list import split_target
from clusterctl.inventory.model import Group, limit_nodes, valid_group, valid_name
from clusterctl.inventory.pasted import refuse_slots_as_port

MAX_DEPTH = 100
MAX_MEMBERSHIPS = 2_000_000


@dataclass
class Host:
    place: Place
    variables: dict[str, Any]


@dataclass
class DeclaredGroup:
    place: Place
    hosts: dict[str, None] = field(default_factory=dict)
    children: dict[str, Place] = field(default_factory=dict)
    variables: dict[str, Any] = field(default_factory=dict)
    priority: int = 1


class Declarations:
    def __init__(self, file: str) -> None:
        self.hosts: dict[str, Host] = {}
        self.groups = {name: DeclaredGroup(Place(file)) for name in ("all", "ungrouped")}
        self._mentions = 0

    def group(self, name: str, place: Place) -> DeclaredGroup:
        with located(place):
            return self.groups.setdefault(valid_group(name), DeclaredGroup(place))

    def add_hosts(self, group: str, pattern: str, variables: dict[str, Any], place: Place) -> None:
        with located(place):
            refuse_slots_as_port(pattern)
            user, names, port = split_target(pattern.replace("[:", "[0:") if "::" not in pattern else pattern)
            implied = {name: value for name, value in (("ansible_user", user), ("ansible_port", port)) if value}
            self._mentions += len(names)
            if self._mentions > MAX_MEMBERSHIPS:
                raise _too_many_memberships(place)
            for name in names:
                if name not in self.hosts:  # A port counts only where the host first appears.
                    self.hosts[valid_name(name)] = Host(place, dict(implied))
                self.hosts[name].variables.update(variables)
            self.groups[group].hosts.update(dict.fromkeys(names))
        limit_nodes(self.hosts, place)

    def set_variable(self, group: str, name: str, value: Any, place: Place) -> None:
        if name != "ansible_group_priority":
            self.groups[group].variables[name] = value
            return
        try:
            self.groups[group].priority = int(value)
        except (TypeError, ValueError, OverflowError):
            raise BadInput("ansible_group_priority must be a whole number", place=place) from None

    def resolved_groups(self) -> dict[str, Group]:
        """All but `all`."""
        depths = self._depths()
        grouped = {
            host for name, each in self.groups.items() if name not in ("all", "ungrouped") for host in each.hosts
        }
        ungrouped = self.groups["ungrouped"]
        ungrouped.hosts = {host: None for host in (*ungrouped.hosts, *self.hosts) if host not in grouped}
        groups = {}
        memberships = 0
        for name, declared in self.groups.items():
            if name != "all":
                family = self._with_descendants(name)
                memberships += sum(len(each.hosts) + len(each.children) for each in family)
                if memberships > MAX_MEMBERSHIPS:
                    raise _too_many_memberships(declared.place)
                members = tuple(dict.fromkeys(host for each in family for host in each.hosts))
                groups[name] = Group(members, depths[name], declared.priority, declared.variables)
        return groups

    def _with_descendants(self, name: str) -> list[DeclaredGroup]:
        """Generation by generation."""
        family, seen = [self.groups[name]], {name}
        for group in family:
            family += [self.groups[child] for child in group.children if child not in seen]
            seen.update(group.children)
        return family

    def _depths(self) -> dict[str, int]:
        """By the longest way down from `all`."""
        parents: dict[str, list[str]] = {name: [] if name == "all" else ["all"] for name in self.groups}
        for name, group in self.groups.items():
            for child in group.children:
                parents[child].append(name)
        try:
            order = list(graphlib.TopologicalSorter(parents).static_order())
        except graphlib.CycleError as error:
            circle = error.args[1]
            links = [self.groups[parent].children.get(child) for parent, child in itertools.pairwise(circle)]
            last = max(filter(None, links), key=lambda place: place.line or 0)
            problem = f"the groups' children go round in a circle: {' -> '.join(circle[:MAX_DEPTH])}"
            raise BadInput(problem, "Remove one of these links.", last) from None
        depths: dict[str, int] = {}
        for name in order:
            depths[name] = max((depths[parent] + 1 for parent in parents[name]), default=0)
            if depths[name] > MAX_DEPTH:
                raise BadInput(f"groups are nested more than {MAX_DEPTH} deep", place=self.groups[name].place)
        return depths


def _too_many_memberships(place: Place) -> BadInput:
    return BadInput(f"its groups have more than {MAX_MEMBERSHIPS:,} members in all", "Check the ranges' ends.", place)
