"""The table that bootstrap ends with. It has a row for each thing, so that a node which differs in one stands out."""

import textwrap
from collections import defaultdict
from collections.abc import Mapping

from clusterctl import nodeset
from clusterctl.cli.render import terminal
from clusterctl.node.facts.equipment import Equipment

_HEADINGS = ("WHAT", "NODES", "HAVE")
_WIDEST_NODES = 24
_NARROWEST_VALUE = 20


def in_words(has: Equipment) -> dict[str, str]:
    return {
        "system": has["system"],
        "accelerators": has["accelerators"] or "",
        "driver": has["driver"] or "",
        "containers": ", ".join(has["container_engines"]),
        "toolkit": has["nvidia_toolkit"] or "",
        "MPI": has["mpi"] or "",
        "InfiniBand": ", ".join(has["infiniband"]),
        "environments": ", ".join(has["environments"]),
        "mounts": ", ".join(f"{path} ({kind})" for path, kind in has["mounts"].items()),
    }


def rows(found: Mapping[str, Equipment], width: int) -> list[tuple[str, str, str]]:
    nodes_with: defaultdict[str, defaultdict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name, has in found.items():
        for what, value in in_words(has).items():
            nodes_with[what][value or "none"].append(name)
    whole = [
        (what if number == 0 else "", nodeset.fold(names), value)
        for what, values in nodes_with.items()
        for number, (value, names) in enumerate(values.items())
    ]
    first, second = (max(len(row[column]) for row in (_HEADINGS, *whole)) for column in (0, 1))
    second = min(second, _WIDEST_NODES)
    third = max(width - first - second - 4, _NARROWEST_VALUE)
    wrapped = []
    for what, nodes, value in whole:
        columns = [what], _lines_of(nodes, second), textwrap.wrap(value, third, break_on_hyphens=False)
        for number in range(max(map(len, columns))):
            one, two, three = (column[number] if number < len(column) else "" for column in columns)
            wrapped.append((one, two, three))
    return wrapped


def _lines_of(nodes: str, width: int) -> list[str]:
    if len(nodes) <= width:
        return [nodes]
    return [line.replace(" ", "") for line in textwrap.wrap(nodes.replace(",", ", "), width, break_on_hyphens=False)]


def show(found: Mapping[str, Equipment]) -> None:
    if found:
        terminal.say("")
        terminal.print_table(_HEADINGS, rows(found, terminal.out.width))
