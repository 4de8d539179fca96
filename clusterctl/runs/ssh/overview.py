"""What `top` shows, kept fresh. Each node is asked by itself, so one that hangs delays no other."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.run.metrics import node_usage
from clusterctl.node.run.metrics.device_gauges import Device
from clusterctl.node.run.record import drains
from clusterctl.node.run.slots.queue_order import Entry
from clusterctl.runs.report.history import Progress, read_progress
from clusterctl.runs.ssh.watch import list_runs
from clusterctl.runs.status.view import Run
from clusterctl.tasks import task_group

_ENDED_RUNS = 3


@dataclass
class NodeNow:
    node: Node
    problem: str | None = "connecting"
    use: dict[str, float] = field(default_factory=dict)
    leases: list[Entry] = field(default_factory=list)
    devices: list[Device] = field(default_factory=list)
    device_problem: str | None = None
    drained: str | None = None  # Why.


class Overview:
    def __init__(self, fleet: Fleet, nodes: Sequence[Node]) -> None:
        self.nodes = {node.name: NodeNow(node) for node in nodes}
        self.runs: list[Run] = []  # The live ones, and the last few that ended.
        self.progress: dict[str, Progress] = {}
        self.problem: str | None = None
        self._fleet = fleet
        self._silent: dict[str, NodeError] = {}
        self._drains: dict[str, drains.Note] = {}

    async def look(self) -> None:
        await asyncio.gather(*map(self._look_at_node, self.nodes.values()))
        answering = (each for each in self.nodes.values() if not each.problem)
        await asyncio.gather(self._look_at_runs(), *map(self._look_at_devices, answering))

    @contextlib.asynccontextmanager
    async def kept_fresh(self, seconds: float) -> AsyncIterator[None]:
        async def repeat(look: Callable[[], Awaitable[None]]) -> None:
            while True:
                await asyncio.gather(look(), asyncio.sleep(seconds))

        looks: list[Callable[[], Awaitable[None]]] = [
            partial(look, each) for each in self.nodes.values() for look in (self._look_at_node, self._look_at_devices)
        ]
        async with task_group() as group:
            tasks = [group.create_task(repeat(look)) for look in looks]
            tasks.append(group.create_task(repeat(self._look_at_runs)))
            yield
            for task in tasks:
                task.cancel()

    async def _look_at_node(self, now: NodeNow) -> None:
        try:
            told = await (await self._fleet.session(now.node)).call(node_usage.vitals)
        except NodeError as error:
            now.problem, now.use, now.leases, now.devices = error.problem, {}, [], []
            self._silent[now.node.name] = error
        else:
            now.problem, now.use, now.leases = None, told["use"], told["leases"]
            self._silent.pop(now.node.name, None)
            self._drains = drains.newest([self._drains, told["drains"]])
            for name in self._drains.keys() & self.nodes.keys():
                self.nodes[name].drained = self._drains[name]["reason"]

    async def _look_at_devices(self, now: NodeNow) -> None:
        if now.node.name not in self._silent:
            with contextlib.suppress(NodeError):  # The other look reports it.
                told = await (await self._fleet.session(now.node)).call(node_usage.devices)
                now.devices, now.device_problem = told["devices"], told["problem"]

    async def _look_at_runs(self) -> None:
        try:
            runs, _ = await list_runs(self._fleet, dict(self._silent))
        except ClusterctlError as error:
            self.problem = error.problem
            return
        ended = [run for run in runs if run.is_over][-_ENDED_RUNS:]
        self.runs, self.problem = [*(run for run in runs if not run.is_over), *reversed(ended)], None

        async def progress_of(run: Run) -> Progress:
            # Trainers print on their first rank, or as Megatron does on their last.
            ends = dict.fromkeys(run.workers[:1] + run.workers[-1:])
            return await read_progress(self._fleet, run, ends, to_the_end=False)

        found = await asyncio.gather(*map(progress_of, self.runs))
        self.progress = {run.id: each for run, each in zip(self.runs, found, strict=True)}
