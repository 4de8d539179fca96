"""What `top` shows, kept fresh. Each node is asked by itself, so one that hangs delays no other."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.node.run.metrics import node_usage
from clusterctl.node.run.record import drains
from clusterctl.runs.backend import backend_for
from clusterctl.runs.report.history import read_progress
from clusterctl.runs.report.overview import NodeNow, Overview
from clusterctl.runs.report.progress import Progress
from clusterctl.runs.status.view import RunStatus
from clusterctl.service.core import Service
from clusterctl.tasks import task_group

_ENDED_RUNS = 3


class LiveOverview(Overview):
    def __init__(self, service: Service, limit: str | None) -> None:
        super().__init__({node.name: NodeNow(node) for node in service.inventory.select(limit)})
        self._fleet = service.fleet
        self._silent: dict[str, NodeError] = {}
        self._drains: dict[str, drains.Note] = {}

    async def log_in_to_one(self) -> None:
        await self._fleet.each([each.node for each in self.nodes.values()][:1], lambda _: asyncio.sleep(0))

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
            overall = await (await self._fleet.session(now.node)).call(node_usage.usage)
        except NodeError as error:
            now.problem, now.use, now.leases, now.devices = error.problem, {}, [], []
            self._silent[now.node.name] = error
        else:
            now.problem, now.use, now.leases = None, overall["use"], overall["leases"]
            self._silent.pop(now.node.name, None)
            self._drains = drains.newest([self._drains, overall["drains"]])
            for name in self._drains.keys() & self.nodes.keys():
                self.nodes[name].drained = self._drains[name]["reason"]

    async def _look_at_devices(self, now: NodeNow) -> None:
        if now.node.name not in self._silent:
            with contextlib.suppress(NodeError):  # The other look reports it.
                overall = await (await self._fleet.session(now.node)).call(node_usage.devices)
                now.devices, now.device_problem = overall["devices"], overall["problem"]

    async def _look_at_runs(self) -> None:
        try:
            runs, _ = await backend_for(self._fleet.inventory).list_runs(self._fleet, dict(self._silent))
        except ClusterctlError as error:
            self.problem = error.problem
            return
        ended = [run for run in runs if run.is_over][-_ENDED_RUNS:]
        self.runs, self.problem = [*(run for run in runs if not run.is_over), *reversed(ended)], None

        async def progress_of(run: RunStatus) -> Progress:
            # Trainers print on their first rank, or as Megatron does on their last.
            ends = dict.fromkeys(run.workers[:1] + run.workers[-1:])
            return await read_progress(self._fleet, run, ends, to_the_end=False)

        found = await asyncio.gather(*map(progress_of, self.runs))
        self.progress = {run.id: each for run, each in zip(self.runs, found, strict=True)}
