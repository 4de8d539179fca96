"""Bootstrap's nodes outside of its playbook: their variables, and questions that go the way its tasks go."""

import asyncio
from collections.abc import Callable, Collection
from typing import TypeVar

from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.fleet import Fleet, Results
from clusterctl.inventory.model import Node
from clusterctl.playbook.execution.routes import CONTROLLER, Routes, route_to
from clusterctl.playbook.execution.variables import PlayState, Variables
from clusterctl.playbook.loading.sources import Sources
from clusterctl.playbook.model import Play

T = TypeVar("T")


class Nodes:
    def __init__(self, fleet: Fleet, sources: Sources, play: Play) -> None:
        variables, state = Variables(fleet.inventory, sources, fleet.dialer), PlayState(play, list(play.roles))
        chosen = fleet.inventory.select(sources.options.limit, (CONTROLLER,))
        self.scopes = {node: variables.scope(node, state, play.keywords) for node in chosen if node is not CONTROLLER}
        self._fleet = fleet
        self._keywords = play.keywords

    async def ask(self, function: Callable[[], T], but: Collection[str] = ()) -> Results[T]:
        """As the login. Variables may say how to log in, so the connection is the one that the playbook uses."""
        routes = Routes(self._fleet)

        async def answer_of(node: Node) -> T | NodeError:
            scope = self.scopes[node]
            try:
                agent = await routes.agent(route_to(node, self._keywords, scope, scope))
                return await agent.call(function)
            except NodeError as error:
                return error
            except ClusterctlError as error:
                return NodeError(error.problem, error.fix)  # The playbook reports it, with its place.

        nodes = [node for node in self.scopes if node.name not in but]
        results: Results[T] = Results()
        try:
            for node, answer in zip(nodes, await asyncio.gather(*map(answer_of, nodes)), strict=True):
                if isinstance(answer, NodeError):
                    results.errors[node.name] = answer
                else:
                    results.values[node.name] = answer
        finally:
            await routes.close()
        return results
