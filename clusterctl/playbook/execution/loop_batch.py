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
from clusterctl.playbook.outcome import ItemResult
from clusterctl.session.agent import Agent, result_of

# Quick ones, so that nobody misses being able to watch an item or to stop after it.
_MODULES = frozenset({"blockinfile", "copy", "file", "ini_file", "lineinfile", "replace", "stat", "template"})
_MOST_ITEMS = 32


def can_batch(looped: Task) -> bool:
    """Not if anything has to happen between one item's result and the next item."""
    assert looped.loop
    is_paced = "pause" in looped.loop.control or "timeout" in looped.keywords.settings or looped.time_limit
    is_judged = looped.retry or looped.loop.break_when or looped.changed_when or looped.failed_when
    return looped.module.name in _MODULES and not is_paced and not is_judged


class NotYet(BaseException):  # Not an Exception, which a template would take for its own failure.
    """An item has asked for the result of the one before it, which has not been sent."""


class Registered(Mapping[str, Any]):
    """The variable in which an item sees the result of the one before it."""

    def __init__(self, name: str, before: "asyncio.Task[ItemResult]") -> None:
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


class _Pending(NamedTuple):
    request: task.Request
    reply: "asyncio.Future[dict[str, Any]]"


class LoopBatch:
    def __init__(self) -> None:
        self.items: list[asyncio.Task[ItemResult]] = []
        self._agent: Agent | None = None
        self._pending: list[_Pending] = []
        self._is_ready_for_next = asyncio.Event()

    async def add(self, item: Coroutine[Any, Any, ItemResult]) -> None:
        """Returns when the item has submitted its call, or has ended without one."""
        self._is_ready_for_next = is_ready = asyncio.Event()
        self.items.append(asyncio.create_task(item))
        self.items[-1].add_done_callback(lambda _: is_ready.set())
        await is_ready.wait()
        if len(self._pending) >= _MOST_ITEMS:
            await self.flush()

    async def submit(self, agent: Agent, request: task.Request) -> Result:
        if agent is not self._agent:
            await self.flush()
        self._agent = agent
        self._pending.append(pending := _Pending(request, asyncio.get_running_loop().create_future()))
        self._is_ready_for_next.set()
        result: Result = result_of(await pending.reply)
        return result

    async def flush(self) -> None:
        """Returns when the items that were waiting have their results."""
        batch, self._pending = self._pending, []
        if not self._agent or not batch:
            return
        try:
            replies = await self._agent.call(task.perform_each, [each.request for each in batch])
        except ClusterctlError as error:
            for pending in batch:
                pending.reply.set_exception(error)
        else:
            for pending, reply in zip(batch, replies, strict=True):
                pending.reply.set_result(reply)
        await asyncio.sleep(0)  # Lets them all end, since the reply is the last thing that an item waits for.

    def cancel(self) -> None:
        for item in self.items:
            item.cancel()
