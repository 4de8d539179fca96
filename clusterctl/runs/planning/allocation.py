"""Which nodes take part in a run. Nothing here does I/O."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from clusterctl import nodeset
from clusterctl.errors import BadInput, ClusterctlError, Place
from clusterctl.inventory.model import Inventory, Node
from clusterctl.runs.job.model import Job


@dataclass(frozen=True)
class Allocation:
    workers: tuple[Node, ...]
    coordinator: Node
    spares: tuple[Node, ...] = ()
    has_head: bool = False  # Whether the coordinator is the inventory's `head`.
    holders: tuple[Node, ...] = ()  # They only hand on the checkpoints that they have.
    limit: str | None = None  # The --limit pattern that they were chosen from.
    # For a queued run, how many spares it wants. `spares` then holds every other node that it could be given.
    queued_spares: int | None = None

    @property
    def compute_nodes(self) -> tuple[Node, ...]:
        """Those that may have to train."""
        return (*self.workers, *self.spares)

    @property
    def members(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys((*self.compute_nodes, self.coordinator, *self.holders)))


def eligible_nodes(job: Job, inventory: Inventory, limit: str | None) -> list[Node]:
    grouped = set(inventory.select(job.group))
    return [node for node in inventory.select(limit) if node.slots != 0 and node in grouped]


def reallocate(allocation: Allocation, nodes: list[Node]) -> Allocation:
    """As many workers and spares, from the first of these nodes."""
    workers, spares = nodes[: len(allocation.workers)], nodes[len(allocation.workers) : len(allocation.compute_nodes)]
    coordinator = allocation.coordinator if allocation.has_head else workers[0]
    return replace(allocation, workers=tuple(workers), spares=tuple(spares), coordinator=coordinator)


def allocate_nodes(job: Job, inventory: Inventory, limit: str | None, drained: Collection[str] = ()) -> Allocation:
    """Refuses a job that the inventory is too small for. If nodes are lacking only by a drain, the job may shrink."""
    able = eligible_nodes(job, inventory, limit)
    workers, spares = _split(job, inventory, able)
    needed = job.nodes if isinstance(job.nodes, int) else max(len(workers), 1)
    if len(workers) < needed or len(spares) < job.recovery.spares:
        wanted = f"{needed} of the nodes" + (f" and {job.recovery.spares} spare" if job.recovery.spares else "")
        found = [node.name for node in (*workers, *spares)]
        available = f"only {len(found)} can train ({nodeset.fold(found)})" if found else "none can train"
        fix = "Check the job's 'nodes', 'group' and 'spares', --limit, and nodes with 'slots: 0'."
        raise BadInput(f"the job needs {wanted}, and {available}", fix, Place(str(job.path)))
    # Spares step in for drained workers at once.
    following = able[able.index(workers[-1]) + 1 :] if isinstance(job.nodes, int) else spares
    healthy = [node for node in (*workers, *following) if node.name not in drained]
    least = job.recovery.min_nodes or (needed if isinstance(job.nodes, int) else 1)
    if len(healthy) < min(least, needed):
        out = nodeset.fold(node.name for node in able if node.name in drained)
        problem = f"the job needs {min(least, needed)} of the nodes, and has {len(healthy)} without the drained {out}"
        raise ClusterctlError(problem, "See why with 'clusterctl drain', and bring them back with 'undrain'.")
    allocation = allocation_of(inventory, healthy[:needed], healthy[needed : needed + job.recovery.spares], drained)
    return replace(allocation, limit=limit)


def _split(job: Job, inventory: Inventory, able: list[Node]) -> tuple[list[Node], list[Node]]:
    if isinstance(job.nodes, str):
        named = set(inventory.select(job.nodes))
        workers = [node for node in able if node in named]
    else:
        workers = able[: job.nodes or max(len(able) - job.recovery.spares, 1)]
    return workers, able[able.index(workers[-1]) + 1 :][: job.recovery.spares] if workers else []


def allocation_of(inventory: Inventory, workers: list[Node], spares: list[Node], unfit: Collection[str]) -> Allocation:
    head = next((node for node in inventory.nodes if node.name == inventory.head and node.name not in unfit), None)
    return Allocation(tuple(workers), head or workers[0], tuple(spares), has_head=bool(head))
