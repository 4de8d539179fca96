"""How each node has fared in a playbook so far, like the PLAY RECAP of Ansible."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from clusterctl.inventory.model import Node
from clusterctl.playbook.outcome import COUNTS


@dataclass
class Recap:
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)  # For good. They still run the `always` of the blocks they are in.
    unreachable: set[str] = field(default_factory=set)
    unfinished: set[str] = field(default_factory=set)  # The playbook ended early, and had more for them to do.
    unhandled: dict[str, list[str]] = field(default_factory=dict)  # Handlers that were notified and never ran.
    errors: dict[str, str] = field(default_factory=dict)  # By node: the first failure that took it out.
    was_interrupted: bool = False

    def add(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self.counts.setdefault(node.name, dict.fromkeys(COUNTS, 0))

    def count(self, node: str, kinds: Iterable[str]) -> None:
        for kind in kinds:
            self.counts[node][kind] += 1

    def is_out(self, node: str) -> bool:
        return node in self.failed or node in self.unreachable

    def to_retry(self) -> list[str]:
        return sorted(self.failed | self.unreachable | self.unfinished)

    def as_json(self) -> dict[str, Any]:
        return {"nodes": self.counts, "errors": self.errors}
