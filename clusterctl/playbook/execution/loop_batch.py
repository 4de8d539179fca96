"""Sending the items of a loop to their node together, where they are carried out in order.

Each item is worked out as if it were alone, up to its last call to the node. There it waits for the others.
"""

import asyncio
from collections.abc import Coroutine, Iterator, Mapping
from typing import Any, NamedTuple

from clusterctl.errors import ClusterctlError
from clusterctl.node.modules import task
from clusterctl.node.modules.task import Result
from clusterctl.playbook.model import Task
from clusterctl.playbook.outcome import Attempt
from clusterctl.session.agent import Agent, result_of

# Quick ones, so that nobody misses being able to watch an item or to stop after it.
_MODULES = frozenset({"blockinfile", "copy", "file", "ini_file", "lineinfile", "replace", "stat", "template"})
_MOST_ITEMS = 32


def can_travel_together(looped: Task) -> bool:
    """Not if anything has to happen between one item's result and the next item."""
    assert looped.loop
    is_paced = "pause" in looped.loop.control or "timeout" in looped.keywords.settings or looped.time_limit
    is_judged = looped.retry or looped.loop.break_when or looped.changed_when or looped.failed_when
    return looped.module.name in _MODULES and not is_paced and not is_judged


class NotYet(BaseException):  # Not an Exception, which a template would take for its own failure.
    """An item has asked for the result of the one before it, which has not been sent."""


class Registered(Mapping[str, Any]):
    """The variable in which an item sees the result of the one before it."""

    def __init__(self, name: str, before: "asyncio.Task[Attempt]") -> None:
        self._name = name
        self._before = before

    def __getitem__(self, name: str) -> Result:
        if name not in self:
            raise KeyError(name)
        if not self._before.done():
            raise NotYet
        return self._before.result().result

    def __contains__(self, name: object) -> bool:
        return name == self._name

    def __iter__(self) -> Iterator[str]:
        yield self._name

    def __len__(self) -> int:
        return 1


class _Passenger(NamedTuple):
    request: task.Request
    reply: "asyncio.Future[dict[str, Any]]"


class LoopBatch:
    def __init__(self) -> None:
        self.items: list[asyncio.Task[Attempt]] = []
        self._agent: Agent | None = None
        self._passengers: list[_Passenger] = []
        self._is_ready_for_next = asyncio.Event()

    async def add(self, item: Coroutine[Any, Any, Attempt]) -> None:
        """Returns when the item has joined, or has ended without."""
        self._is_ready_for_next = is_ready = asyncio.Event()
        self.items.append(asyncio.create_task(item))
        self.items[-1].add_done_callback(lambda _: is_ready.set())
        await is_ready.wait()
        if len(self._passengers) >= _MOST_ITEMS:
            await self.depart()

    async def join(self, agent: Agent, request: task.Request) -> Result:
        if agent is not self._agent:
            await self.depart()
        self._agent = agent
        self._passengers.append(passenger := _Passenger(request, asyncio.get_running_loop().create_future()))
        self._is_ready_for_next.set()
        result: Result = result_of(await passenger.reply)
        return result

    async def depart(self) -> None:
        """Returns when those who had joined have their results."""
        passengers, self._passengers = self._passengers, []
        if not self._agent or not passengers:
            return
        try:
            replies = await self._agent.call(task.perform_each, [each.request for each in passengers])
        except ClusterctlError as error:
            for passenger in passengers:
                passenger.reply.set_exception(error)
        else:
            for passenger, reply in zip(passengers, replies, strict=True):
                passenger.reply.set_result(reply)
        await asyncio.sleep(0)  # In which they all end, since joining is the last thing that an item waits for.

    def disband(self) -> None:
        for item in self.items:
            item.cancel()
