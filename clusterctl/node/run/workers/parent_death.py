"""Having the kernel kill a process group when its supervisor dies, even if no watchdog is left to do it."""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import sys
from typing import Iterator


@contextlib.contextmanager
def killing_on_hangup(descriptor: int, group: int) -> Iterator[None]:
    """Nothing may be sent to `descriptor` meanwhile, since any event on it counts. Only Linux can choose the signal."""
    flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # The group may have ended, and some sandboxes have no such signals.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(descriptor, fcntl.F_SETOWN, -group)
            fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | os.O_ASYNC)
    try:
        yield
    finally:
        fcntl.fcntl(descriptor, fcntl.F_SETFL, flags)


def kill_with_us(group: int, until: contextlib.ExitStack) -> None:
    """Both ends of the pipe are ours. Whichever the kernel closes first when we die, the other one signals."""
    ends = os.pipe()
    for end in ends:
        until.callback(os.close, end)
    for end in ends:
        until.enter_context(killing_on_hangup(end, group))
