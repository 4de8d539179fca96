"""What one node finds out about a failed or hung attempt: its evidence, and its ranks' stacks."""

from __future__ import annotations

import threading
from typing import Callable

from clusterctl.node.run.diagnosis import evidence, root_cause, stacks
from clusterctl.node.run.model.causes import Cause, StackGroup
from clusterctl.node.run.model.spec import Signature


class Diagnosis:
    def __init__(self, node: str, marks: dict[str, str], folders: list[str], signatures: list[Signature]) -> None:
        self.stacks: list[StackGroup] | None = None
        self._node = node
        self._marks = marks
        self._collector = evidence.EvidenceCollector(folders, signatures)
        self._suspended: stacks.Suspended | None = None
        self._is_dumping = False

    @property
    def has_evidence(self) -> bool:
        return self._collector.is_done

    @property
    def is_frozen(self) -> bool:
        return self._suspended is not None

    def collect_evidence(self, failures: list[Cause]) -> None:
        self._collector.collect(root_cause.likeliest(failures))

    def suspend(self) -> stacks.Suspended:
        self._suspended = self._suspended or stacks.suspend(self._marks)
        return self._suspended

    def dump_stacks(self, tail_of: Callable[[int], list[str]]) -> None:
        suspended = self.suspend()

        def dump() -> None:
            self.stacks = stacks.dump(suspended, tail_of)

        if not self._is_dumping:
            self._is_dumping = True
            threading.Thread(target=dump, daemon=True).start()

    def local_cause(self, failures: list[Cause]) -> list[Cause]:
        """At most one cause: the likeliest on this node."""
        found = self._collector.apply_to(self._node, root_cause.likeliest(failures))
        return [found] if found else []
