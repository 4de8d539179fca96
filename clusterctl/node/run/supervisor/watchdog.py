"""The supervisor's parent. It sees to it that no rank outlives a supervisor that was killed or cannot act."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import struct
import time
from typing import Callable

from clusterctl.node import processes
from clusterctl.node.deadlines import wait_until
from clusterctl.node.run.model.plan import ContainerPlan
from clusterctl.node.run.model.timing import JOIN_SECONDS
from clusterctl.node.run.record import daemon
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.workers import containers
from clusterctl.node.system_files import names_in

_RESPAWNS = 5
_DEADLINE = struct.Struct("d")
# The supervisor gets this long to act by itself. It is less than the coordinator's own margin.
_MARGIN_SECONDS = 0.5
# The job's set-up scripts may take nearly JOIN_SECONDS, and only then does the supervisor begin to wait that long.
_FIRST_HEARTBEAT_SECONDS = 2 * JOIN_SECONDS
_THREAD_EXIT_SECONDS = 10.0


class Deadline:
    """The supervisor's end of the pipe to its watchdog."""

    def __init__(self, descriptor: int, is_respawned: bool) -> None:
        self.is_respawned = is_respawned
        self._descriptor = descriptor
        self._has_killed = False
        os.set_blocking(descriptor, False)
        signal.signal(signal.SIGALRM, lambda *_: setattr(self, "_has_killed", True))

    def take_kill(self) -> bool:
        """Whether the watchdog has killed ranks since this was last asked."""
        if has_killed := self._has_killed:
            self._has_killed = False
        return has_killed

    def extend(self, deadline: float) -> None:
        """The ranks may live until then, on the monotonic clock."""
        with contextlib.suppress(OSError):  # A run goes on without its watchdog.
            os.write(self._descriptor, _DEADLINE.pack(deadline))

    def release(self) -> None:
        """There will be no more ranks."""
        self.extend(0)


def guard(folder: RunFolder, lock: int, supervise: Callable[[Deadline], None]) -> None:
    """Runs `supervise` in a child, and again if that dies. Returns in both processes."""
    processes.adopt_orphans()
    spec = folder.spec()
    container = spec["node_template"]["container"] if spec["node_template"] else None
    wait_until(_is_the_only_thread, _THREAD_EXIT_SECONDS, poll_seconds=0.002)
    for life in range(_RESPAWNS + 1):
        read_end, write_end = os.pipe()
        if not (supervisor := os.fork()):
            os.close(read_end)
            folder.sign(lock)
            return supervise(Deadline(write_end, is_respawned=life > 0))
        os.close(write_end)
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        daemon.let_go_of_starter()
        _watch(read_end, supervisor, container)
        os.close(read_end)
        folder.sign(lock)
        status = os.waitpid(supervisor, 0)[1]
        if not status:
            break
        _kill_ranks(None, container)
        folder.note("supervisor_died", status=status)
        if not folder.status_file.exists() or folder.stop_file.exists():
            break
    return None


def _is_the_only_thread() -> bool:
    """A thread that was joined still has its C clean-up to do, for which it takes a lock of OpenSSL's.

    A child that is forked just then finds that lock held for good, and hangs at its first TLS in a new thread.
    """
    return len(names_in("/proc/self/task")) <= 1


def _watch(pipe: int, supervisor: int, container: ContainerPlan | None) -> None:
    """Until the supervisor has gone. From its start to its release, there is no moment without a deadline."""
    deadline, has_fired = time.monotonic() + _FIRST_HEARTBEAT_SECONDS, False
    while True:
        timeout = max(deadline + _MARGIN_SECONDS - time.monotonic(), 0) if deadline else None
        if not select.select([pipe], [], [], timeout)[0]:
            # A supervisor that was frozen may wake up and start ranks, on a decision from before the deadline.
            if has_ranks := _descendants(supervisor):
                processes.send_signal([supervisor], signal.SIGALRM)  # Or it would blame them for dying.
            if has_ranks or not has_fired:
                _kill_ranks(supervisor, container)
            deadline, has_fired = time.monotonic(), True
        elif data := os.read(pipe, 1024 * _DEADLINE.size):
            received = [each for (each,) in _DEADLINE.iter_unpack(data)]
            # A release is final, although the heartbeat's thread may still pass on a late reply.
            deadline, has_fired = received[-1] if deadline and all(received) else 0, False
        else:
            return


def _descendants(spared: int | None) -> set[int]:
    return processes.descendants([os.getpid()], processes.living()) - {spared}


def _kill_ranks(spared: int | None, container: ContainerPlan | None) -> None:
    for _ in range(100):
        if not (left := _descendants(spared)):
            break
        processes.send_signal(left, signal.SIGKILL)
        time.sleep(0.02)
    if spared is None:
        list(processes.reap())
    if container:
        containers.remove(container)
