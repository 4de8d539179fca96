"""Finding and ending a lab's processes, by the mark that they inherited."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterable

import psutil

from clusterctl.errors import ClusterctlError
from clusterctl.node import processes

_KILL_SECONDS = 60


def find(marks: dict[str, str], also: Iterable[psutil.Process]) -> list[psutil.Process]:
    roots = {process.pid for process in also}
    table = processes.living()
    for entry in table:
        with contextlib.suppress(psutil.Error, OSError):
            if marks.items() <= psutil.Process(entry.pid).environ().items():
                roots.add(entry.pid)
    found = []
    for pid in (roots | processes.descendants(roots, table)) & {entry.pid for entry in table} - {os.getpid()}:
        with contextlib.suppress(psutil.Error):
            found.append(psutil.Process(pid))
    return found


def send(targets: Iterable[psutil.Process], number: int) -> None:
    for process in targets:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def kill_all(look: Callable[[], list[psutil.Process]]) -> None:
    deadline = time.monotonic() + _KILL_SECONDS
    dying: list[psutil.Process] = []
    # A dying process has lost its environment and perhaps its parent, so it is remembered rather than found again.
    while dying := list({*look(), *filter(_is_alive, dying)}):
        if time.monotonic() > deadline:
            raise ClusterctlError(f"lab processes survive SIGKILL: {', '.join(str(each.pid) for each in dying)}")
        send(dying, signal.SIGKILL)
        time.sleep(0.02)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
