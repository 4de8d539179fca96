"""Ending every descendant of this process: first TERM, in an order that lets a rank save, and then KILL."""

from __future__ import annotations

import os
import signal
import time
from typing import Iterable

from clusterctl.node import processes

# A process that outlasts SIGKILL by this long is stuck in the kernel, or is another user's.
UNKILLABLE_SECONDS = 30.0
# This long before the KILL, TERM also goes to those whose parent has neither exited nor passed it on.
FINAL_TERM_SECONDS = 1.0


class Teardown:
    def __init__(self) -> None:
        self.groups: set[int] = set()  # They are followed where orphans cannot be adopted.
        self.survivors: list[int] = []
        self.kill_at: float | None = None
        self._final_term_at = 0.0
        self._sent_term: set[int] = set()

    def begin(self, grace: float) -> bool:
        """A later call can only bring the KILL forward. Says whether this one did."""
        deadline = time.monotonic() + grace
        if self.kill_at is not None and deadline >= self.kill_at:
            return False
        self.kill_at, self._final_term_at = deadline, deadline - min(grace / 2, FINAL_TERM_SECONDS)
        return True

    def poll(self, launchers: Iterable[int]) -> bool:
        """Whether all is over. A process gets TERM once its parent is gone, so a rank keeps its data loaders.

        `launchers` and their ancestors get none: they would pass it on again, and kill by their own clock.
        """
        assert self.kill_at is not None
        parents = self._living()
        alive = set(parents)
        work = _without(launchers, parents)
        now = time.monotonic()
        due = work if now >= self._final_term_at else {pid for pid in work if parents[pid] not in work}
        processes.send_signal(due - self._sent_term, signal.SIGTERM)
        self._sent_term = (self._sent_term & alive) | due
        overdue = now - self.kill_at
        if overdue >= 0 or not work:
            processes.send_signal(sorted(alive), signal.SIGKILL)  # Parents first, or a shell reports its child.
        # A process that forks and exits can slip through one look at the table, but then we still have a child.
        if (alive or _has_children()) and overdue <= UNKILLABLE_SECONDS:
            return False
        self.survivors = sorted(alive)
        return True

    def send_to_ranks(self, name: str, launchers: Iterable[int]) -> None:
        """To the topmost processes below the launchers."""
        parents = self._living()
        work = _without(launchers, parents)
        processes.send_signal((pid for pid in work if parents[pid] not in work), signal.Signals[name])

    def _living(self) -> dict[int, int]:
        """Each process, with its parent."""
        table = processes.living()
        found = processes.descendants([os.getpid()], table)
        if not processes.CAN_ADOPT_ORPHANS:
            found |= {process.pid for process in table if process.group in self.groups}
        return {process.pid: process.parent for process in table if process.pid in found}


def _without(launchers: Iterable[int], parents: dict[int, int]) -> set[int]:
    work = set(parents)
    for pid in launchers:
        while pid in work:
            work.remove(pid)
            pid = parents[pid]
    return work


def _has_children() -> bool:
    """It reaps none, since their owner wants their status."""
    if not processes.CAN_ADOPT_ORPHANS:
        return False
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
