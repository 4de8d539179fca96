"""Stopping a playbook between its steps, when the user asks for that."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


class Stopped(Exception):
    pass


class Brake:
    def __init__(self) -> None:
        self._pulled = asyncio.Event()

    def pull(self) -> None:
        self._pulled.set()

    @property
    def is_pulled(self) -> bool:
        return self._pulled.is_set()

    async def until_pulled(self) -> None:
        await self._pulled.wait()

    def check(self) -> None:
        if self.is_pulled:
            raise Stopped

    async def abandoning(self, work: Awaitable[T]) -> T:
        """For work that is only waiting, which nobody should have to sit out."""
        working, watching = asyncio.ensure_future(work), asyncio.ensure_future(self._pulled.wait())
        try:
            await asyncio.wait((working, watching), return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                raise Stopped
            return working.result()
        finally:
            working.cancel()
            watching.cancel()

    async def sleep(self, seconds: float) -> None:
        await self.abandoning(asyncio.sleep(seconds))
