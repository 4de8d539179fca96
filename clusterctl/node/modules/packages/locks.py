"""Waiting for a package manager's lock, and saying who holds it."""

from __future__ import annotations

import contextlib
import fcntl
import os
import struct
import subprocess
import time
from pathlib import Path
from typing import Callable, Sequence

from clusterctl.node import agent
from clusterctl.node.modules.task import Failed, Task

_FLOCK = struct.Struct("hhqqi4x")  # Linux's: type, whence, start, length, pid.
_POLL_SECONDS = 0.25


def run_when_unlocked(
    task: Task,
    locks: Sequence[str],
    timeout: int,
    run: Callable[[], subprocess.CompletedProcess[str]],
    was_locked_out: Callable[[subprocess.CompletedProcess[str]], bool],
) -> subprocess.CompletedProcess[str]:
    """Another program can take a lock between the look and the start, so a run that was locked out is repeated."""
    deadline = time.monotonic() + timeout
    reported = None
    while True:
        held = next(filter(None, map(_describe_if_held, locks)), None)
        if held is None:
            done = run()
            if done.returncode == 0 or not was_locked_out(done) or time.monotonic() >= deadline:
                return done
        elif time.monotonic() >= deadline:
            raise Failed(f"{held}. Gave up after {timeout} s: let it finish, or raise 'lock_timeout'")
        elif held != reported:
            task.say(f"waiting: {held}")
            reported = held
        if agent.cancelled.wait(_POLL_SECONDS):
            raise Failed("was stopped while it waited for the lock, and changed nothing")


def _describe_if_held(lock: str) -> str | None:
    try:
        pid = _named_in(lock) if lock.endswith(".pid") else _holder_of(lock)
    except (OSError, ValueError):
        return None  # If it matters, the package manager will say so.
    if pid is None:
        return None
    from clusterctl.node.modules.transfers.urls import without_password  # Slow to import, and seldom needed.

    with contextlib.suppress(OSError):
        command = Path(f"/proc/{pid}/cmdline").read_bytes().decode(errors="replace").split("\0")
        return f"{lock} is held by process {pid} ({without_password(' '.join(command).strip())[:200]})"
    return f"{lock} is held by a process that cannot be seen from here"


def _named_in(lock: str) -> int | None:
    pid = int(Path(lock).read_text())
    return pid if os.path.exists(f"/proc/{pid}") else None


def _holder_of(lock: str) -> int | None:
    with open(lock, "rb") as file:
        kind, *_, pid = _FLOCK.unpack(fcntl.fcntl(file, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, 0, 0, 0)))
    return None if kind == fcntl.F_UNLCK else int(pid)
