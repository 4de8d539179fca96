"""What a launcher is told about one node's place in the run."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Seat:
    run_id: str
    node_rank: int
    procs_by_node: dict[str, int]  # Every worker, in rank order.
    master_address: str
    python: str
    command: list[str]

    @property
    def ranks(self) -> range:
        counts = list(self.procs_by_node.values())
        first = sum(counts[: self.node_rank])
        return range(first, first + counts[self.node_rank])

    @property
    def world_size(self) -> int:
        return sum(self.procs_by_node.values())
