"""Stopping a playbook between its steps, when the user asks for that."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


class Stopped(Exception):
    pass


class Interrupt(asyncio.Event):
    def check(self) -> None:
        if self.is_set():
            raise Stopped

    async def unless_set(self, work: Awaitable[T]) -> T:
        """For work that is only waiting, which nobody should have to sit out."""
        working, watching = asyncio.ensure_future(work), asyncio.ensure_future(self.wait())
        try:
            await asyncio.wait((working, watching), return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                raise Stopped
            return working.result()
        finally:
            working.cancel()
            watching.cancel()

    async def sleep(self, seconds: float) -> None:
        await self.unless_set(asyncio.sleep(seconds))
