"""Ansible's YAML syntax, and the same in JSON."""

import re
from pathlib import Path
from typing import Any

from clusterctl.documents.fields import Fields
from clusterctl.documents.spelling import with_spelled_scalars
from clusterctl.documents.text import PASTED_SPACES
from clusterctl.documents.values import Table
from clusterctl.documents.yaml_file import parse_yaml
from clusterctl.errors import BadInput, Place
from clusterctl.inventory.ansible.assembly import assemble
from clusterctl.inventory.ansible.declarations import Declarations
from clusterctl.inventory.model import Inventory

HOW_TO_SAVE = "Save what it lists: ansible-inventory -i SOURCE --list --yaml > hosts.yaml"

_GROUP_KEYS = ("hosts", "children", "vars")
_TELLING_KEY = re.compile(r"""\b(all|hosts|children|plugin)["']?\s*:""")


def is_ansible_yaml(text: str, path: Path) -> bool:
    """`nodes` marks the native format, unless it is a group of that name."""
    if not _TELLING_KEY.search(text) or re.search(r"(?m)^nodes:[^\n]*\n(\s*#.*\n)*\s*- ", text):
        return False  # Which spares parsing most native files twice.
    document = parse_yaml(text, str(path), as_written=True, as_ansible=True)
    if not isinstance(document, Table) or isinstance(document.get("nodes"), list):
        return False
    groups = [value for key, value in document.items() if isinstance(value, Table) and key != "vars"]
    return bool({"all", "plugin"} & document.keys()) or any({"hosts", "children"} & each.keys() for each in groups)


def parse_ansible_yaml(text: str, path: Path) -> Inventory:
    document = parse_yaml(text, str(path), as_ansible=True)
    if isinstance(document.get("plugin"), str) or "_meta" in document:
        problem = "is for a dynamic inventory, and clusterctl runs none"
        raise BadInput(problem, HOW_TO_SAVE, document.place_of("plugin" if "plugin" in document else "_meta"))
    declared = Declarations(str(path))
    for name in document:
        _declare_group(declared, name, document)
    job_vars: dict[str, Any] = {}
    if declared.groups["all"].variables:
        as_written = parse_yaml(text, str(path), as_written=True, as_ansible=True)
        job_vars = with_spelled_scalars(as_written["all"]["vars"]) if "all" in as_written else {}
    return assemble(declared, path, job_vars)


def _declare_group(declared: Declarations, key: Any, parent: Table) -> str:
    place = parent.place_of(key)
    name = _name(key, place)
    group = declared.group(name, place)
    body = _mapping(parent[key], f"the group '{name}'", place)
    for section in Fields(body, f"the group '{name}'", _GROUP_KEYS, place).table:
        entries = body[section]
        if isinstance(entries, str) and section != "vars":
            entries = Table(body.place_of(section), {entries: None})
        entries = _mapping(entries, f"'{section}'", body.place_of(section))
        for entry, value in entries.items():
            at = entries.place_of(entry)
            if section == "vars":
                declared.set_variable(name, entry, value, at)
            elif section == "hosts":
                declared.add_hosts(name, _name(entry, at), _mapping(value or None, f"the host '{entry}'", at), at)
            else:
                group.children[_declare_group(declared, entry, entries)] = at
    return name


def _name(key: Any, place: Place) -> str:
    if not isinstance(key, str):
        raise BadInput(f"YAML reads this name as the value {key}", "Put quotes around it.", place)
    if re.search(r"\s", key):
        raise BadInput("a name has a space in it", "Write each name on its own line, with a colon after it.", place)
    return str(key)


def _mapping(value: Any, what: str, place: Place) -> Table:
    """The error does not quote the value, which may hold a password."""
    if value is None:
        return Table(place)
    if not isinstance(value, Table):
        fix = "Write 'name:' or 'name: value' lines below it, with no dashes."
        if isinstance(value, str) and set(value) & set(PASTED_SPACES):
            fix = "There is a non-breaking or wide space below it, as pasted from a page. Type a plain one."
        raise BadInput(f"{what} must be a mapping", fix, place)
    return value
