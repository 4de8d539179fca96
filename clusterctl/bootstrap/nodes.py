"""Bootstrap's nodes outside its playbook: their variables, and calls over the connections that its tasks use."""

from collections.abc import Callable, Collection
from typing import TypeVar

from clusterctl.errors import ClusterctlError, NodeError
from clusterctl.fleet import Fleet, Results
from clusterctl.playbook.execution.routes import CONTROLLER, Routes, route_to
from clusterctl.playbook.execution.variables import Variables
from clusterctl.playbook.loading.sources import Sources
from clusterctl.playbook.model import Play

T = TypeVar("T")


class Nodes:
    def __init__(self, fleet: Fleet, sources: Sources, play: Play) -> None:
        variables = Variables(fleet.inventory, sources, fleet.dialer)
        chosen = fleet.inventory.select(sources.options.limit, (CONTROLLER,))
        self.scopes = {node: variables.play_scope(play, node) for node in chosen if node is not CONTROLLER}
        self._fleet = fleet
        self._keywords = play.keywords

    async def ask(self, function: Callable[[], T], but: Collection[str] = ()) -> Results[T]:
        """As the login. Variables may say how to log in, so the connection is the one that the playbook uses."""
        routes = Routes(self._fleet)
        by_name = {node.name: node for node in self.scopes if node.name not in but}

        async def answer_of(name: str) -> T:
            scope = self.scopes[by_name[name]]
            try:
                agent = await routes.agent(route_to(by_name[name], self._keywords, scope, scope))
                return await agent.call(function)
            except NodeError:
                raise
            except ClusterctlError as error:
                raise NodeError(error.problem, error.fix) from None  # The playbook reports it, with its place.

        try:
            return await self._fleet.each_named(by_name, answer_of)
        finally:
            await routes.close()
