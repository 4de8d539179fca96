"""Work that runs side by side, in tasks or in threads."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


@contextlib.asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """Raises its first error as that is, so that the usual handlers see it.

    `except*` cannot do that: before Python 3.11.4, as on Debian 12, what it raises is wrapped in a group again.
    """
    try:
        async with asyncio.TaskGroup() as group:
            yield group
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


class ThreadPool(ThreadPoolExecutor):
    """Python closes all pools when the main thread ends. Other threads and atexit handlers still call the API then."""

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        with contextlib.suppress(RuntimeError):
            return super().submit(function, *args, **kwargs)
        future = Future[T]()
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future
