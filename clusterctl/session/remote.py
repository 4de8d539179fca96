"""One connection to a node, with its agent, and one more agent for each other user or Python that is asked for."""

import asyncio
from typing import Self

from clusterctl.inventory.model import Node
from clusterctl.node import host
from clusterctl.session import startup
from clusterctl.session.agent import Agent
from clusterctl.ssh.connection import Connection
from clusterctl.ssh.dialer import Dialer


class Session:
    def __init__(self, node: Node, connection: Connection, agent: Agent) -> None:
        self.node = node
        self.agent = agent
        self.call = agent.call
        self._connection = connection
        self._agents: dict[tuple[str, str | None], Agent] = {(node.login.user, None): agent}
        self._python: str | None = None
        self._starting = asyncio.Lock()

    @classmethod
    async def open(cls, node: Node, dialer: Dialer) -> Self:
        connection = await dialer.connect(node.login)
        try:
            agent = await Agent.start(lambda marker: connection.start(startup.login_command(marker)))
        except BaseException:
            connection.close()
            raise
        return cls(node, connection, agent)

    @property
    def is_closed(self) -> bool:
        return self.agent.is_closed or self._connection.is_closed

    async def as_user(self, user: str, python: str | None = None) -> Agent:
        """Without `python`, the one that the login found."""
        async with self._starting:
            if (user, python) not in self._agents or self._agents[user, python].is_closed:
                self._agents[user, python] = await self._start(user, python)
        return self._agents[user, python]

    async def _start(self, user: str, python: str | None) -> Agent:
        self._python = self._python or await self.call(host.interpreter)
        sudo_user, chosen = None if user == self.node.login.user else user, python or self._python
        if sudo_user is None and chosen == self._python:
            return self.agent
        return await Agent.start(
            lambda marker: self._connection.start(startup.further_agent_command(sudo_user, chosen, marker)), sudo_user
        )

    async def close(self) -> None:
        for agent in set(self._agents.values()):
            await agent.close()
        self._connection.close()
