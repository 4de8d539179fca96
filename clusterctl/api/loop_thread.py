"""An event loop on a thread of its own, so that blocking calls work from any thread and inside any other loop."""

import asyncio
import atexit
import contextlib
import functools
import logging
import os
import queue
import threading
from collections.abc import Awaitable, Callable, Coroutine, Generator
from typing import Any, TypeVar

from clusterctl.errors import ClusterctlError
from clusterctl.service.kept import KeptConnections
from clusterctl.tasks import ThreadPool

T = TypeVar("T")
Send = Callable[[Any], Awaitable[None]]
Work = Callable[[KeptConnections, Send], Coroutine[Any, Any, T]]

log = logging.getLogger("clusterctl")
log.addHandler(logging.NullHandler())
_open: set["LoopThread"] = set()


@atexit.register  # On import, so that it runs after the caller's handlers, in which no thread can be started anew.
def _close_all() -> None:
    for each in list(_open):
        each.close()


class LoopThread:
    """It starts with the first call, and again after it was closed or the process has forked."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._running: _Running | None = None

    def call(self, work: Work[T]) -> Generator[Any, None, T]:
        """Yields what the work sends, and returns its result. Ctrl-C cancels it, and waits until it has cleaned up."""
        results: queue.SimpleQueue[Any] = queue.SimpleQueue()
        room, tasks, running = asyncio.Semaphore(2), list[asyncio.Task[T]](), None

        async def send(item: object) -> None:
            await room.acquire()  # So that a slow reader holds the work back, and memory stays bounded.
            results.put(item)

        def begin(running: _Running) -> None:
            tasks.append(task := asyncio.create_task(work(running.kept, send)))
            running.calls.add(task)
            task.add_done_callback(running.calls.discard)
            task.add_done_callback(results.put)

        try:
            with self._lock:
                if not self._running or self._running.pid != os.getpid():
                    self._running = _Running()
                    _open.add(self)
                running = self._running
                running.post(functools.partial(begin, running))
            while not isinstance(item := results.get(), asyncio.Task):
                yield item
                running.post(room.release)
        except BaseException as error:
            ended = threading.Event()

            def cancel() -> None:
                if tasks and tasks[0].cancel():
                    tasks[0].add_done_callback(lambda _: ended.set())
                else:
                    ended.set()

            # A generator may be closed by the garbage collector, on any thread, so that must not wait.
            if running and running.post(cancel) and not isinstance(error, GeneratorExit):
                while not ended.wait(0.1) and running.thread.is_alive():
                    pass
            raise
        if item.cancelled():
            if threading.current_thread().daemon and not threading.main_thread().is_alive():
                raise SystemExit  # Python is exiting, and this ends the thread without a traceback.
            raise ClusterctlError("the cluster was closed during the call")
        return tasks[0].result()

    def close(self, wait: bool = True) -> None:
        with self._lock:
            running, self._running = self._running, None
            _open.discard(self)
        if running and running.pid == os.getpid():
            running.post(running.closing.set)
            if wait:
                running.thread.join()


class _Running:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.kept = KeptConnections()
        self.calls: set[asyncio.Task[Any]] = set()
        self.closing = asyncio.Event()
        self._loop = asyncio.SelectorEventLoop()
        self._loop.set_exception_handler(lambda loop, context: log.debug("%s", context))
        self.thread = threading.Thread(target=self._run, name="clusterctl", daemon=True)
        self.thread.start()

    def post(self, function: Callable[[], object]) -> bool:
        with contextlib.suppress(RuntimeError):  # The loop has been closed.
            self._loop.call_soon_threadsafe(function)
            return True
        return False

    def _run(self) -> None:
        """Not by asyncio.run, whose end starts a thread, which is forbidden while the interpreter exits."""
        with ThreadPool(thread_name_prefix="clusterctl") as executor, contextlib.closing(self._loop):
            self._loop.set_default_executor(executor)
            self._loop.run_until_complete(self._serve())

    async def _serve(self) -> None:
        await self.closing.wait()
        await _cancel(set(self.calls))  # First, since they need their connections to clean up.
        await self.kept.drop()
        await _cancel(asyncio.all_tasks() - {asyncio.current_task()})
        await self._loop.shutdown_asyncgens()
        await asyncio.sleep(0.01)  # A socket is closed some turns of the loop after its connection.


async def _cancel(tasks: set[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
