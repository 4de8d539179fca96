"""Which group's variable wins, as in Ansible."""

from collections.abc import Callable, Iterable
from typing import Any

from clusterctl.inventory.model import Group, Inventory

# Given `group_vars` or `host_vars` and some names, the variables in their files.
Files = Callable[[str, list[str]], Iterable[dict[str, Any]]]


def group_variables(inventory: Inventory, names: Iterable[str], files: Files) -> dict[str, Any]:
    """A child beats its parent; then the higher priority wins, then the later name. Files beat the inventory."""
    groups = {name: inventory.ansible_groups.get(name) or Group() for name in names}
    ranked = sorted(groups, key=lambda name: (groups[name].depth, groups[name].priority, name))
    layers = [inventory.playbook_vars, *(groups[name].variables for name in ranked)]
    layers += [*files("group_vars", ["all"]), *files("group_vars", ranked)]
    return {name: value for layer in layers for name, value in layer.items()}
