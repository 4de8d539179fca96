"""One attempt's processes on one node: starting them, learning how they end, and ending all that they left."""

from __future__ import annotations

import array
import contextlib
import functools
import json
import os
import selectors
import signal
import socket
import subprocess
import time
from dataclasses import dataclass

from clusterctl.node import processes
from clusterctl.node.network import short_socket_path
from clusterctl.node.run import blame, daemon
from clusterctl.node.run.record import RANK_SHIM, Cause, NodePlan, RunFolder, Word
from clusterctl.node.run.recorder import Recorder
from clusterctl.node.run.shim import CANNOT_START, start_process

# A process that outlasts SIGKILL by this long is stuck in the kernel, or is another user's.
UNKILLABLE_SECONDS = 30.0
# This long before the KILL, TERM also goes to those whose parent has neither exited nor passed it on.
LAST_CALL_SECONDS = 1.0
# They describe the login that launched the run, which will soon be gone.
_LOGIN_VARIABLES = ("SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_ORIGINAL_COMMAND", "SSH_TTY")


@dataclass
class _Shim:
    connection: socket.socket
    rank: int | None = None
    unread: bytes = b""


class Gang:
    def __init__(self, folder: RunFolder, plan: NodePlan, recorder: Recorder, selector: selectors.BaseSelector) -> None:
        self.failures: list[Cause] = []  # At most one: the likeliest cause on this node.
        self.survivors: list[int] = []
        self.is_ended = False
        self._folder = folder
        self._plan = plan
        self._recorder = recorder
        self._selector = selector
        self._attempt = 0
        self._children: dict[int, tuple[subprocess.Popen[bytes], int | None]] = {}
        self._groups: set[int] = set()
        self._scaffolding: set[int] = set()
        self._started: set[int] = set()
        self._succeeded: set[int] = set()
        self._asked_to_end: set[int] = set()
        self._last_call_at = 0.0
        self._kill_at: float | None = None

    @property
    def is_untouched(self) -> bool:
        return not self._attempt and not self.is_halting

    @property
    def is_halting(self) -> bool:
        return self._kill_at is not None

    @property
    def all_started(self) -> bool:
        return bool(self._attempt) and self._started >= set(self._plan["ranks"])

    @property
    def all_succeeded(self) -> bool:
        return bool(self._attempt) and not self.failures and self._succeeded >= set(self._plan["ranks"])

    @property
    def is_done(self) -> bool:
        """Not while the launcher lives: on the first node it serves the rendezvous for the others."""
        return self.all_succeeded and not self._children

    def start(self, attempt: int, master_port: int, secrets: dict[str, str]) -> None:
        self._attempt = attempt
        runtime = {"attempt": str(attempt), "master_port": str(master_port)}

        def spell(word: Word) -> str:
            return word if isinstance(word, str) else runtime[word["runtime"]]

        inherited = {name: value for name, value in os.environ.items() if name not in _LOGIN_VARIABLES}
        shim = daemon.role_argv(self._folder, "shim")
        for start in self._plan["starts"]:
            rank = start["rank"]
            if rank is None:
                self._listen_for_shims()
            argv = [part for word in start["argv"] for part in (shim if word == RANK_SHIM else [spell(word)])]
            planned = {name: spell(word) for name, word in {**self._plan["env"], **start["env"]}.items()}
            read_end, write_end = os.pipe()
            self._recorder.add(read_end, attempt, rank)
            child = start_process(argv, {**inherited, **planned, **secrets}, self._plan["workdir"], write_end)
            if child is None:
                self._exited(rank, CANNOT_START)
                continue
            self._children[child.pid] = child, rank
            self._groups.add(child.pid)
            if rank is None:
                self._scaffolding.add(child.pid)
            else:
                self._started.add(rank)

    def _listen_for_shims(self) -> None:
        listener = socket.socket(socket.AF_UNIX)
        with short_socket_path(self._folder.rank_socket) as address:
            listener.bind(address)
        listener.listen(len(self._plan["ranks"]))

        def accept() -> None:
            shim = _Shim(listener.accept()[0])
            self._selector.register(shim.connection, selectors.EVENT_READ, functools.partial(self._hear, shim))

        self._selector.register(listener, selectors.EVENT_READ, accept)

    def _hear(self, shim: _Shim) -> None:
        descriptors = array.array("i")
        data, attached, _, _ = shim.connection.recvmsg(4096, socket.CMSG_SPACE(descriptors.itemsize))
        for _, _, payload in attached:
            descriptors.frombytes(payload)
        *lines, shim.unread = (shim.unread + data).split(b"\n")
        for message in map(json.loads, lines):
            if "rank" in message:
                shim.rank = message["rank"]
                self._scaffolding.add(message["shim"])
                self._recorder.add(descriptors[0], self._attempt, shim.rank)
            elif "started" in message and shim.rank is not None:
                self._started.add(shim.rank)
            elif "exit" in message:
                self._exited(shim.rank, message["exit"])
        if not data or shim.rank in self._succeeded:
            self._selector.unregister(shim.connection)
            shim.connection.close()

    def _exited(self, rank: int | None, code: int) -> None:
        self._folder.note("exit", attempt=self._attempt, rank=rank, code=code)
        if self.is_halting:
            return
        if rank is not None and code == 0:
            self._succeeded.add(rank)
        elif rank is not None or not (self.failures or self.all_succeeded):
            # Once the ranks have spoken, the launcher's own status adds nothing, and it is often wrong.
            failure = blame.exit_cause(self._plan["node"], rank, code, self._recorder.tail(rank))
            self.failures = [blame.culprit([*self.failures, failure])]

    def reap(self) -> None:
        """Also collects orphans, which the kernel hands to us."""
        with contextlib.suppress(ChildProcessError):
            while (reaped := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = reaped
                if pid in self._children:
                    child, rank = self._children.pop(pid)
                    child.returncode = processes.exit_code(status)
                    self._exited(rank, child.returncode)

    def halt(self, grace: float) -> None:
        """Begin to end everything, with KILL after the grace. A later call can only bring the KILL forward."""
        deadline = time.monotonic() + grace
        if self._kill_at is None or deadline < self._kill_at:
            self._kill_at, self._last_call_at = deadline, deadline - min(grace / 2, LAST_CALL_SECONDS)

    def continue_halt(self) -> None:
        """A process gets TERM once its parent is gone, so that a rank can save with its data loaders still alive."""
        if self._kill_at is None or self.is_ended:
            return
        parents = self._living()
        alive = set(parents)
        # A launcher would pass TERM on a second time, and would kill by its own clock.
        work = alive - self._scaffolding
        now = time.monotonic()
        due = work if now >= self._last_call_at else {pid for pid in work if parents[pid] not in work}
        processes.send_signal(due - self._asked_to_end, signal.SIGTERM)
        self._asked_to_end = (self._asked_to_end & alive) | due
        overdue = now - self._kill_at
        if overdue >= 0 or not work:
            processes.send_signal(alive, signal.SIGKILL)
        # A process that forks and exits can slip through one look at the table, but then we still have a child.
        if (not alive and not _has_children()) or overdue > UNKILLABLE_SECONDS:
            self.survivors = sorted(alive)
            self._recorder.finish()
            self.is_ended = True

    def _living(self) -> dict[int, int]:
        """Each process, with its parent."""
        table = processes.living()
        found = processes.descendants([os.getpid()], table)
        if not processes.CAN_ADOPT_ORPHANS:
            found |= {process.pid for process in table if process.group in self._groups}
        return {process.pid: process.parent for process in table if process.pid in found}


def _has_children() -> bool:
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return False
    return True
