"""One connection to a node, with its agent, and one more agent for each user that sudo is asked for."""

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
        self._sudo_agents = {node.login.user: agent}
        self._starting_sudo = asyncio.Lock()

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

    async def as_user(self, user: str) -> Agent:
        async with self._starting_sudo:
            if user not in self._sudo_agents or self._sudo_agents[user].is_closed:
                python = await self.call(host.interpreter)
                self._sudo_agents[user] = await Agent.start(
                    lambda marker: self._connection.start(startup.sudo_command(user, python, marker)), user
                )
        return self._sudo_agents[user]

    async def close(self) -> None:
        for agent in self._sudo_agents.values():
            await agent.close()
        self._connection.close()
