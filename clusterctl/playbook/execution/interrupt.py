"""Stopping a playbook between its steps, when the user asks for that."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


class Stopped(Exception):
    pass


class Interrupt:
    def __init__(self) -> None:
        self._requested = asyncio.Event()

    def request(self) -> None:
        self._requested.set()

    @property
    def is_requested(self) -> bool:
        return self._requested.is_set()

    async def wait(self) -> None:
        await self._requested.wait()

    def check(self) -> None:
        if self.is_requested:
            raise Stopped

    async def unless_requested(self, work: Awaitable[T]) -> T:
        """For work that is only waiting, which nobody should have to sit out."""
        working, watching = asyncio.ensure_future(work), asyncio.ensure_future(self._requested.wait())
        try:
            await asyncio.wait((working, watching), return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                raise Stopped
            return working.result()
        finally:
            working.cancel()
            watching.cancel()

    async def sleep(self, seconds: float) -> None:
        await self.unless_requested(asyncio.sleep(seconds))
