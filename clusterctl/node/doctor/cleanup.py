"""Leaving the node as it was found, however the command ends. Only for an agent that serves nothing but `doctor`."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import threading
from typing import Callable

from clusterctl.node import agent, processes

_callbacks: list[Callable[[], object]] = []
_cleaning = threading.Lock()
_CLEANUP_SECONDS = 45


@functools.lru_cache(maxsize=None)
def exit_with_connection() -> None:
    """From now on, the end of the connection ends the agent with all that it started, even if a call is stuck."""
    processes.adopt_orphans()
    threading.Thread(target=_exit_when_disconnected, daemon=False).start()


def on_exit(callback: Callable[[], object]) -> None:
    _callbacks.append(callback)


def kill_descendants() -> None:
    # A second look finds what was forked during the first.
    for _ in range(2):
        if not (started := processes.descendants([os.getpid()], processes.living())):
            return
        processes.send_signal(started, signal.SIGKILL)


def clean_up() -> None:
    with _cleaning:
        kill_descendants()
        while _callbacks:
            with contextlib.suppress(OSError):
                _callbacks.pop()()


def _exit_when_disconnected() -> None:
    agent.cancelled.wait()
    signal.alarm(_CLEANUP_SECONDS)  # A callback may meet a hung mount too.
    clean_up()
    os._exit(0)
