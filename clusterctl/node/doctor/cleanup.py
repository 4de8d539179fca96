"""Leaving the node as it was found, however the command ends. Only for an agent that serves nothing but `doctor`."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import threading
from typing import Callable

from clusterctl.node import agent, processes

_chores: list[Callable[[], object]] = []
_tidying = threading.Lock()
_CHORE_SECONDS = 45


@functools.lru_cache(maxsize=None)
def watch_the_link() -> None:
    """From now on, the end of the connection ends the agent with all that it started, even if a call is stuck."""
    processes.adopt_orphans()
    threading.Thread(target=_leave, daemon=False).start()


def at_the_end(chore: Callable[[], object]) -> None:
    _chores.append(chore)


def end_programs() -> None:
    # A second look finds what was forked during the first.
    for _ in range(2):
        if not (started := processes.descendants([os.getpid()], processes.living())):
            return
        processes.send_signal(started, signal.SIGKILL)


def tidy_up() -> None:
    with _tidying:
        end_programs()
        while _chores:
            with contextlib.suppress(OSError):
                _chores.pop()()


def _leave() -> None:
    agent.called_off.wait()
    signal.alarm(_CHORE_SECONDS)  # A chore may meet a hung mount too.
    tidy_up()
    os._exit(0)
