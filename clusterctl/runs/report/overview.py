"""What `top` shows. Nothing here does I/O."""

from dataclasses import dataclass, field

from clusterctl.inventory.model import Node
from clusterctl.node.run.metrics.device_gauges import Device
from clusterctl.node.run.slots.queue_order import Entry
from clusterctl.runs.report.progress import Progress
from clusterctl.runs.status.view import RunStatus


@dataclass
class NodeNow:
    node: Node
    problem: str | None = "connecting"
    use: dict[str, float] = field(default_factory=dict)
    leases: list[Entry] = field(default_factory=list)
    devices: list[Device] = field(default_factory=list)
    device_problem: str | None = None
    drained: str | None = None  # Why.


@dataclass
class Overview:
    nodes: dict[str, NodeNow]
    runs: list[RunStatus] = field(default_factory=list)  # The live ones, and the last few that ended.
    progress: dict[str, Progress] = field(default_factory=dict)
    problem: str | None = None
