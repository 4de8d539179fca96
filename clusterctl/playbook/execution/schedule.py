"""The order in which a play takes its nodes, and how many at a time."""

import random
import re
from typing import TypeVar

from clusterctl.errors import BadInput
from clusterctl.inventory.model import Node

T = TypeVar("T")


def in_order(nodes: list[Node], order: str) -> list[Node]:
    if order == "shuffle":
        return random.sample(nodes, len(nodes))
    ordered = sorted(nodes, key=lambda node: node.name) if order.endswith("sorted") else nodes
    return ordered[::-1] if order.startswith("reverse") else ordered


def batches(nodes: list[T], serial: list[str]) -> list[list[T]]:
    """The last size goes on until all nodes are taken."""
    sizes = [_size(each, len(nodes)) for each in serial] or [len(nodes)]
    taken: list[list[T]] = []
    while nodes:
        size = sizes[min(len(taken), len(sizes) - 1)]
        taken.append(nodes[:size])
        nodes = nodes[size:]
    return taken


def _size(written: str, total: int) -> int:
    match = re.fullmatch(r"(-?[0-9]{1,9})(%?)", written.strip())
    if not match:
        raise BadInput(f"'serial' takes numbers and percentages, but has '{written}'")
    size = (total * int(match[1]) // 100 or 1) if match[2] else int(match[1])
    return size if size > 0 else total


def percentage(written: str) -> float:
    try:
        return float(written.removesuffix("%"))
    except ValueError:
        raise BadInput(f"'max_fail_percentage' must be a number, but is '{written}'") from None
