"""Limits on the processor time and the memory that one value may take, whatever its templates do.

A timer's signal checks them. That costs a quick template nothing, and also stops a regular expression that backtracks.
"""

import mmap
import signal
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from clusterctl.errors import ClusterctlError, Place
from clusterctl.node.system_files import read
from clusterctl.templating.effort import EFFORT, too_large
from clusterctl.templating.errors import Runaway, explained

T = TypeVar("T")

MAX_SECONDS = 1.0
SECONDS_A_NODE = 0.005  # More, for each node that it looks at.
# More, for the longest list or mapping among its variables, and for the longest YAML that it reads.
SECONDS_AN_ITEM = 0.0001
SECONDS_A_YAML_CHARACTER = 10 / 1024**2
MAX_SECONDS_FOR_INPUT = 60
MAX_BYTES = 512 * 1024**2
_TICK_SECONDS = 0.01


class _Meter:
    """Its readings begin at the first tick, which most values never see."""

    paused = 0
    seconds = 0.0
    read_at: float | None = None
    bytes_before = 0
    nodes_listed = 0
    seconds_for_input = 0.0

    def __init__(self, earlier: Runaway | None) -> None:
        self.earlier = earlier
        self.nodes: set[Hashable] = set()

    def check(self) -> None:
        now, before = time.thread_time(), self.read_at
        self.read_at = now
        if before is None:
            self.bytes_before = _resident_bytes()
        elif not self.paused:
            self.seconds += now - before
            if self.earlier:
                raise _without_frames(self.earlier)
            for_nodes = SECONDS_A_NODE * max(len(self.nodes), self.nodes_listed)
            if self.seconds > MAX_SECONDS + max(for_nodes, self.seconds_for_input):
                fix = "Look for nested loops, variables that repeat one another, or a pattern such as (a+)+."
                raise Runaway(f"the value takes more than the limit of {MAX_SECONDS:g} s to work out", fix)
            if _resident_bytes() - self.bytes_before > MAX_BYTES:
                raise too_large()


class _Running(threading.local):
    meter: _Meter | None = None
    has_timer: bool | None = None


_RUNNING = _Running()
# Every node would otherwise spend the whole allowance on the same mistake. Keeping the key keeps its id its own.
_refused: dict[int, tuple[object, Runaway]] = {}


def limited(work: Callable[[], T], written: object, place: Place | None) -> T:
    """`written` is what the user wrote. Work within other work shares the allowance of the outermost."""
    running = _RUNNING
    if running.meter:
        return work()
    if running.has_timer is None:
        running.has_timer = _handle_ticks()
    earlier = _refused.get(id(written))
    try:
        running.meter = _Meter(earlier and earlier[1])
        if running.has_timer:
            signal.setitimer(signal.ITIMER_PROF, _TICK_SECONDS, _TICK_SECONDS)
        return work()
    except (Runaway, MemoryError, RecursionError) as raised:
        running.meter = None
        refusal = _without_frames(explained(raised, place))
    finally:
        running.meter = None
        if running.has_timer:
            signal.setitimer(signal.ITIMER_PROF, 0)
    EFFORT.reset()  # The signal may have come between any two of its steps.
    _refused[id(written)] = written, refusal
    raise _without_frames(refusal)


def _without_frames(error: ClusterctlError) -> Runaway:
    """They hold on to all that the template had built."""
    return Runaway(error.problem, error.fix, error.place)


def _handle_ticks() -> bool:
    """Python gives signals only to the main thread, which is where every command renders."""
    if threading.current_thread() is not threading.main_thread():
        return False
    signal.signal(signal.SIGPROF, _tick)
    return True


def _tick(*_: object) -> None:
    if _RUNNING.meter:
        _RUNNING.meter.check()


def _resident_bytes() -> int:
    pages = read("/proc/self/statm").split()
    return int(pages[1]) * mmap.PAGESIZE if pages else 0


def allow_for_node(name: Hashable) -> None:
    if meter := _RUNNING.meter:
        meter.nodes.add(name)


def allow_for_nodes(count: int) -> None:
    if meter := _RUNNING.meter:
        meter.nodes_listed = max(meter.nodes_listed, count)


def allow_for_input(seconds: float) -> None:
    """Only the largest input counts, so a loop that reads one again and again gains nothing."""
    if meter := _RUNNING.meter:
        meter.seconds_for_input = max(meter.seconds_for_input, min(seconds, MAX_SECONDS_FOR_INPUT))


@contextmanager
def unmetered() -> Iterator[None]:
    """For work that is slow on purpose or done only once, and has a limit of its own."""
    meter = _RUNNING.meter or _Meter(None)
    meter.paused += 1
    try:
        yield
    finally:
        meter.paused -= 1
