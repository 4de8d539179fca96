"""One connection to a node, with its agent, and one more agent for each other user or Python that is asked for."""

import asyncio
from typing import Self

from clusterctl.inventory.login import Login
from clusterctl.inventory.model import Node
from clusterctl.node import host
from clusterctl.session.agent import Agent
from clusterctl.session.handshake import Sudo
from clusterctl.ssh.connection import Connection
from clusterctl.ssh.prompts import Passwords


def sudo_to(user: str | None, connection: Connection, login: Login, passwords: Passwords) -> Sudo | None:
    """None where the login is that user already."""
    if user is None or user == connection.user:
        return None
    password = None if connection.is_suspect else login.become_password or passwords.become
    return Sudo(user, password, passwords.become_trials[connection.user, password or ""])


class Session:
    def __init__(self, node: Node, connection: Connection, agent: Agent, passwords: Passwords) -> None:
        self.node = node
        self.agent = agent
        self.call = agent.call
        self._connection = connection
        self._passwords = passwords
        self._agents: dict[tuple[str, str | None], Agent] = {(connection.user, None): agent}
        self._python: str | None = None
        self._starting = asyncio.Lock()

    @classmethod
    async def open(cls, node: Node, connection: Connection, passwords: Passwords, python: str | None = None) -> Self:
        try:
            session = cls(node, connection, await Agent.start(connection, python, None, node.python), passwords)
        except BaseException:
            connection.close()
            raise
        session._agents[connection.user, python] = session.agent
        return session

    @property
    def is_closed(self) -> bool:
        return self.agent.is_closed or self._connection.is_closed

    async def as_user(self, user: str | None, python: str | None = None) -> Agent:
        """Without `user`, the login's. Without `python`, the one that the login found."""
        key = (user or self._connection.user, python)
        async with self._starting:
            if key not in self._agents or self._agents[key].is_closed:
                self._agents[key] = await self._start(*key)
        return self._agents[key]

    async def _start(self, user: str, python: str | None) -> Agent:
        self._python = self._python or await self.call(host.interpreter)
        sudo = sudo_to(user, self._connection, self.node.login, self._passwords)
        if not sudo and python in (None, self._python):
            return self.agent
        return await Agent.start(self._connection, python or self._python, sudo)

    async def close(self) -> None:
        for agent in set(self._agents.values()):
            await agent.close()
        self._connection.close()
