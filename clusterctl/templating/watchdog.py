"""Limits on the processor time and the memory that one value may take, whatever its templates do.

They are checked at intervals, which costs a quick template nothing. On the main thread a timer's signal does that.
Python gives no signals to other threads, such as the API's, so there a second thread checks and interrupts.
"""

import functools
import gc
import mmap
import operator
import re
import signal
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from clusterctl.errors import ClusterctlError, Place
from clusterctl.node.system_files import read
from clusterctl.templating.effort import EFFORT, too_large
from clusterctl.templating.errors import Runaway, explained
from clusterctl.templating.regex_trial import RegexTrial

T = TypeVar("T")

MAX_SECONDS = 1.0
SECONDS_A_NODE = 0.005  # More, for each node that it looks at.
# More, for the longest list or mapping among its variables, and for the longest YAML that it reads.
SECONDS_AN_ITEM = 0.0001
SECONDS_A_YAML_CHARACTER = 10 / 1024**2
MAX_SECONDS_FOR_INPUT = 60
MAX_BYTES = 512 * 1024**2
_TICK_SECONDS = 0.01
_HUGE_PAGE = 2 * 1024**2


class _Meter:
    """Its readings begin at the first tick, which most values never see."""

    paused = 0
    is_collecting = False
    is_running = True
    seconds = 0.0
    read_at: float | None = None
    memory_before = 0, 0, 0
    nodes_listed = 0
    seconds_for_input = 0.0
    refusal: Runaway | None = None

    def __init__(self, earlier: Runaway | None) -> None:
        self.earlier = earlier
        self.thread = threading.current_thread().native_id
        self.nodes: set[Hashable] = set()

    def on_collection(self, phase: str, _: object) -> None:
        """Garbage is the whole program's, and an error inside a `__del__` would only be printed."""
        self.is_collecting = phase == "start"

    def seconds_left(self) -> float:
        for_nodes = SECONDS_A_NODE * max(len(self.nodes), self.nodes_listed)
        return MAX_SECONDS + max(for_nodes, self.seconds_for_input) - self.seconds

    def is_over_limit(self, now: float) -> bool:
        before, self.read_at = self.read_at, now
        if before is None:
            self.memory_before = _memory(self.thread)
        if before is None or self.paused or self.is_collecting:
            return False
        self.seconds += now - before
        if self.earlier or self.seconds_left() < 0:
            self.refusal = self.earlier or _too_slow()
        elif self._bytes_taken() > MAX_BYTES:
            self.refusal = too_large()
        return self.refusal is not None

    def _bytes_taken(self) -> int:
        """Threads share their memory, but each has its page faults. One brings in a page, or at most a huge page."""
        pages, faults, own_faults = map(operator.sub, _memory(self.thread), self.memory_before)
        growth: int = pages * mmap.PAGESIZE
        return min(growth, max(own_faults * mmap.PAGESIZE, growth - (faults - own_faults) * _HUGE_PAGE))


class _Running(threading.local):
    meter: _Meter | None = None
    ticker: "_Timer | _Watcher | None" = None
    trial: RegexTrial | None = None
    last_meter: _Meter


_RUNNING = _Running()
# Every node would otherwise spend the whole allowance on the same mistake. Keeping the key keeps its id its own.
_refused: dict[int, tuple[object, Runaway]] = {}


class _Interruption(Runaway):
    """One thread can raise only a class in another, so this finds its own text."""

    def __init__(self) -> None:
        refusal = _RUNNING.last_meter.refusal
        assert refusal
        super().__init__(refusal.problem, refusal.fix, refusal.place)


class _Timer:
    def __init__(self) -> None:
        signal.signal(signal.SIGPROF, self._tick)

    def watch(self, meter: _Meter | None) -> None:
        interval = _TICK_SECONDS if meter else 0
        signal.setitimer(signal.ITIMER_PROF, interval, interval)

    def _tick(self, *_: object) -> None:
        if (meter := _RUNNING.meter) and meter.is_over_limit(time.thread_time()):
            raise _Interruption


class _Watcher:
    """Watches the thread that made it. Its own thread ends whenever there is nothing to watch."""

    def __init__(self) -> None:
        import ctypes

        watched = threading.get_ident()
        arguments = ctypes.c_ulong(watched), ctypes.py_object(_Interruption)
        self._interrupt = functools.partial(ctypes.pythonapi.PyThreadState_SetAsyncExc, *arguments)
        has_thread_clocks = hasattr(time, "pthread_getcpuclockid")  # macOS has none.
        self._clock = time.pthread_getcpuclockid(watched) if has_thread_clocks else time.CLOCK_PROCESS_CPUTIME_ID
        self._lock = threading.Lock()
        self._meter: _Meter | None = None
        self._has_thread = False

    def watch(self, meter: _Meter | None) -> None:
        with self._lock:
            self._meter = meter
            if meter and not self._has_thread:
                threading.Thread(target=self._tick, name="clusterctl-template-limits", daemon=True).start()
                self._has_thread = True

    def _tick(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._lock:
                if not (meter := self._meter) or not meter.is_running:
                    self._has_thread = False
                    return
                # No other thread can run between the last test and the call, so finished work is never interrupted.
                if meter.is_over_limit(time.clock_gettime(self._clock)) and meter.is_running:
                    self._interrupt()


def limited(work: Callable[[], T], written: object, place: Place | None) -> T:
    """`written` is what the user wrote. Work within other work shares the allowance of the outermost."""
    running = _RUNNING
    if running.meter:
        return work()
    if not running.ticker:
        running.ticker = _Timer() if threading.current_thread() is threading.main_thread() else _Watcher()
    earlier = _refused.get(id(written))
    meter = _Meter(earlier and earlier[1])
    try:
        try:
            running.meter = running.last_meter = meter
            gc.callbacks.append(meter.on_collection)
            running.ticker.watch(meter)
            return work()
        finally:
            running.meter, meter.is_running = None, False
            gc.callbacks.remove(meter.on_collection)  # An interruption that is on its way arrives by the end of this.
            running.ticker.watch(None)
    except (Runaway, MemoryError, RecursionError) as raised:
        refusal = _without_frames(explained(raised, place))
    EFFORT.reset()  # The interruption may have come between any two of its steps.
    _refused[id(written)] = written, refusal
    raise _without_frames(refusal)


def matched(regex: re.Pattern[str], method: str, text: str) -> Any:
    """What `regex.METHOD(text)` gives, for a pattern of the user's."""
    require_quick(regex, method, text)
    return getattr(regex, method)(text)


def require_quick(regex: re.Pattern[str], method: str, *texts: str) -> None:
    if (meter := _RUNNING.meter) and isinstance(_RUNNING.ticker, _Watcher):
        # A trial that fails or is interrupted is not put back.
        trial, _RUNNING.trial = _RUNNING.trial or RegexTrial(), None
        seconds = _TICK_SECONDS if meter.earlier else max(meter.seconds_left(), _TICK_SECONDS)
        if not trial.ends_within(seconds, regex, method, texts):
            trial.close()
            raise _too_slow()
        _RUNNING.trial = trial


def _too_slow() -> Runaway:
    fix = "Look for nested loops, variables that repeat one another, or a pattern such as (a+)+."
    return Runaway(f"the value takes more than the limit of {MAX_SECONDS:g} s to work out", fix)


def _without_frames(error: ClusterctlError) -> Runaway:
    """They hold on to all that the template had built."""
    return Runaway(error.problem, error.fix, error.place)


def _memory(thread: int | None) -> tuple[int, int, int]:
    """The process's resident pages and page faults, and the thread's page faults. Only Linux has them."""
    own, whole = (read(f"/proc/self/{name}").rpartition(")")[2].split() for name in (f"task/{thread}/stat", "stat"))
    return (int(whole[21]), int(whole[7]), int(own[7])) if own and whole else (0, 0, 0)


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
