"""Waiting for what may never come: a condition, or the answer of a program that may not even die."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
import time
from typing import Callable, Mapping, NamedTuple, Sequence

from clusterctl.node.refusal import Refusal


class ProgramResult(NamedTuple):
    status: int
    out: str
    err: str


class TimedOut(Refusal):
    """`out` is what had been printed by then."""

    def __init__(self, problem: str, out: str = "") -> None:
        super().__init__(problem)
        self.out = out


def wait_until(condition: Callable[[], bool], seconds: float, poll_seconds: float = 0.05) -> bool:
    """Whether it came true."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(poll_seconds)
    return True


def in_thread(work: Callable[..., object], *arguments: object) -> threading.Thread:
    """The process does not wait for it when it exits."""
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def run_within(
    argv: Sequence[str], seconds: float, env: Mapping[str, str] | None = None, cwd: str = "/"
) -> ProgramResult:
    """Unlike `subprocess.run`, it does not wait for what it has killed: that may be stuck in a driver for good."""
    pipe = subprocess.PIPE
    process = subprocess.Popen(
        argv, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=env, cwd=cwd, start_new_session=True
    )
    try:
        out, err = process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired as late:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        problem = f"{os.path.basename(argv[0])} did not answer within {seconds:g} s"
        raise TimedOut(problem, (late.output or b"").decode(errors="replace")) from None
    return ProgramResult(process.returncode, out.decode(errors="replace"), err.decode(errors="replace"))


def last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2].strip()[:300]
