"""What a module that runs on the controller is given."""

import functools
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clusterctl.errors import BadInput, Place
from clusterctl.node.modules import task
from clusterctl.node.modules.task import Result
from clusterctl.playbook.execution.loop_batch import LoopBatch
from clusterctl.playbook.execution.routes import Route, Routes
from clusterctl.session.agent import Agent
from clusterctl.templating.scope import Scope


@dataclass(frozen=True)
class Call:
    """One task on one node."""

    scope: Scope
    place: Place
    folders: tuple[Path, ...]  # Where relative file names are looked up, nearest first.
    written: dict[str, Any]  # The arguments before templating.
    settings: dict[str, Any]  # The node's `Task`.
    routes: Routes
    find_route: Callable[[], Route]
    report: Callable[[str, str], None]  # Takes a kind and a text, as `Observer.node_reported` does.
    ask: Callable[[str, bool], Awaitable[str | None]]
    loop_batch: LoopBatch | None = None

    @property
    def check(self) -> bool:
        return bool(self.settings["check"])

    @functools.cached_property
    def route(self) -> Route:
        return self.find_route()

    async def agent(self) -> Agent:
        if self.loop_batch:
            await self.loop_batch.flush()  # The earlier items come first.
        return await self.routes.agent(self.route)

    async def on_node(self, function: Callable[..., Result], /, **arguments: Any) -> Result:
        agent = await self.agent()
        agent.needs(function)
        with agent.listening(self.report):
            return await agent.call(task.perform, function.__module__, function.__name__, self.settings, arguments)

    async def last_on_node(self, function: Callable[..., Result], /, **arguments: Any) -> Result:
        """For a call after which the module waits for nothing more. In a loop, it may be batched with others."""
        # On the controller, an item's lookups may read what the one before has written.
        if not self.loop_batch or self.route.local_folder:
            return await self.on_node(function, **arguments)
        agent = await self.routes.agent(self.route)
        agent.needs(function)
        return await self.loop_batch.submit(agent, (function.__module__, function.__name__, self.settings, arguments))

    def find(self, name: str, subfolder: str) -> Path:
        name = os.path.expanduser(name)
        for folder in self.folders:
            for path in (folder / subfolder / name, folder / name):
                if name and os.path.exists(path):
                    return path
        fix = "" if os.path.isabs(name) else f"It was looked for in {self.folders[0] / subfolder}."
        raise BadInput(f"cannot find '{name}' on this machine", fix)
