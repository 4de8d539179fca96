"""The hostfiles of DeepSpeed and OpenMPI: `host slots=8`."""

import re
from dataclasses import replace
from pathlib import Path

from clusterctl.documents.fields import Fields, located, whole_number
from clusterctl.documents.values import Table
from clusterctl.errors import BadInput, Place
from clusterctl.inventory import pasted
from clusterctl.inventory.address_list import entries_of, parse_logins
from clusterctl.inventory.keys import MAX_SLOTS
from clusterctl.inventory.login import Login
from clusterctl.inventory.model import Inventory, Node, limit_nodes

_KEYS = ("slots", "max_slots", "port")
_SYNONYMS = {"cpu": "slots", "count": "slots", "max-slots": "max_slots"}


def parse_hostfile(text: str, path: Path) -> Inventory:
    nodes: dict[str, Node] = {}
    defaults = Login("")
    entries = entries_of(text, path)
    pasted.refuse_headings(entries)
    for entry, place in entries:
        hosts, *words = "=".join(part.strip() for part in entry.split("=")).split()
        with located(place):
            pasted.refuse_row(hosts)
            settings = _settings(words, place)
            slots, port = _slots(settings), settings.parsed("port", whole_number(1, 65535))
            for login in parse_logins(hosts, replace(defaults, port=port or defaults.port)):
                node = Node(login.address, login, place, slots=slots)
                nodes[node.name] = _repeated(nodes[node.name], node) if node.name in nodes else node
        limit_nodes(nodes, place)
    return Inventory(path, tuple(nodes.values()))


def _settings(words: list[str], place: Place) -> Fields:
    table = Table(place)
    for word in words:
        if not (match := re.fullmatch(r"([\w-]+)=(.*)", word)):
            raise BadInput(f"'{word}' is not a setting", "Write one node a line: 'HOST slots=8'.")
        key = _SYNONYMS.get(match[1].lower(), match[1].lower())
        if key in table:
            raise BadInput(f"'{key}' is given twice", "Keep one.")
        table[key] = match[2]
    return Fields(table, "a hostfile", _KEYS, place)


def _slots(settings: Fields) -> int | None:
    slots, most = (settings.parsed(key, whole_number(0, MAX_SLOTS)) for key in ("slots", "max_slots"))
    if slots is not None and most is not None and most < slots:
        raise BadInput(f"max_slots={most} is less than slots={slots}", "Raise it, or leave it out.")
    return most if slots is None else slots


def _repeated(first: Node, again: Node) -> Node:
    """As in OpenMPI, a bare repeat is one more slot, and a second count is an error."""
    slots = (1 if first.slots is None else first.slots) + 1
    if again.slots is not None or again.login != first.login or slots > MAX_SLOTS:
        problem = f"the node '{first.name}' is listed twice, first on line {first.place.line}"
        raise BadInput(problem, "Keep one line, with all of its slots.")
    return replace(first, slots=slots)
