"""One stage's processes on one node: starting them, learning how they end, and ending all that they left."""

from __future__ import annotations

import contextlib
import math
import os
import selectors
import subprocess
import time
from typing import TYPE_CHECKING, Any, Mapping, NamedTuple

from clusterctl.node import processes
from clusterctl.node.run.diagnosis import root_cause
from clusterctl.node.run.logs.logfile import Stream
from clusterctl.node.run.logs.progress_lines import shortfall
from clusterctl.node.run.logs.recorder import Recorder
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.spec import Spec, marks_of
from clusterctl.node.run.planning.stages import RANKS, Stage
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc.local_server import LocalConnection, LocalServer
from clusterctl.node.run.workers import parent_death
from clusterctl.node.run.workers.process_start import CANNOT_START, resolved_start, start_process
from clusterctl.node.run.workers.teardown import Teardown

if TYPE_CHECKING:
    from clusterctl.node.run.checkpoints.replicate.checkpoint_manager import CheckpointManager

_SEARCH_OFTEN_SECONDS = 60


class Context(NamedTuple):
    """What is the same for every stage of an attempt."""

    folder: RunFolder
    spec: Spec
    recorder: Recorder
    selector: selectors.BaseSelector
    secrets: Mapping[str, str]
    checkpoint_manager: CheckpointManager | None
    attempt: int = 0
    environment: Mapping[str, str] = {}


class WorkerGroup:
    def __init__(self, context: Context, stage: Stage) -> None:
        self.stage = stage
        self.failure: Cause | None = None  # The likeliest cause on this node.
        self.daemons: dict[str, str] = {}  # The commands that mpirun wants run, by node.
        self.has_begun = self.is_ended = False
        self.expects_exits = False  # Once set, an exit is our own doing: neither a failure nor a success.
        self.shortfall: str | None = None
        self._context = context
        self._plan = plan = context.spec["plan"]
        self.teardown = Teardown()
        self._kill_pipes = contextlib.ExitStack()
        self._attempt = context.attempt
        self._children: dict[int, tuple[subprocess.Popen[bytes], int | None]] = {}
        self._local_server: LocalServer | None = None
        self._search_at = self._search_often_until = math.inf  # For the ranks of a script.
        # A step, or a script that calls a launcher itself, has no ranks that report. It counts as the rank None.
        self._has_ranks = stage.part == RANKS and not plan["opaque"]
        self._expected: set[int | None] = set(plan["ranks"]) if self._has_ranks else {None for _ in stage.starts}
        self._launchers: set[int] = set()
        self._started: set[int | None] = set()
        self._succeeded: set[int | None] = set()
        self._codes: dict[int | None, int] = {}  # Also of those that ended because we asked.

    @property
    def is_pending(self) -> bool:
        return not self.has_begun and not self.is_terminating

    @property
    def is_terminating(self) -> bool:
        return self.teardown.kill_at is not None

    @property
    def all_started(self) -> bool:
        return self.has_begun and self._started >= self._expected

    @property
    def all_succeeded(self) -> bool:
        return self.has_begun and not self.failure and self._succeeded >= self._expected

    @property
    def is_done(self) -> bool:
        """Not while the launcher lives: on the first node it serves the rendezvous for the others."""
        return self.all_succeeded and not self._children

    @property
    def has_failed_exit(self) -> bool:
        return any(self._codes.values())

    @property
    def has_no_ranks_left(self) -> bool:
        return self._codes.keys() >= self._expected

    @property
    def has_ended_cleanly(self) -> bool:
        return all(self._codes.get(each) == 0 for each in self._expected)

    def tail_of(self, rank: int) -> list[str]:
        return self._context.recorder.tail(rank if self._has_ranks else None)

    def send(self, signal_name: str) -> None:
        self.teardown.send_to_ranks(signal_name, self._launchers)

    def start(self, runtime: Mapping[str, str]) -> None:
        self.has_begun = True
        context = self._context
        if self.stage.part == RANKS and self.stage.starts and self._plan["opaque"] and context.spec["check_world_size"]:
            self._search_at, self._search_often_until = 0, time.monotonic() + _SEARCH_OFTEN_SECONDS
        if self.stage.starts:
            self._local_server = LocalServer(context.folder, context.selector, self._on_message)
            self._start_processes(runtime)

    def _start_processes(self, runtime: Mapping[str, str]) -> None:
        context = self._context
        for start in self.stage.starts:
            argv, env = resolved_start(start, self._plan, context.folder, context.environment, runtime)
            if pid := self._spawn(argv, {**env, **context.secrets}, start["rank"]):
                if start["rank"] is None and self._has_ranks:
                    self._launchers.add(pid)
                else:
                    self._started.add(start["rank"])

    def _spawn(self, argv: list[str], env: dict[str, str], rank: int | None) -> int | None:
        read_end, write_end = os.pipe()
        self._context.recorder.add(read_end, self._attempt, self._stream(rank))
        child = start_process(argv, env, self._plan["workdir"], write_end)
        if child is None:
            self._exited(rank, CANNOT_START)
            return None
        self._children[child.pid] = child, rank
        self.teardown.groups.add(child.pid)
        parent_death.kill_with_us(child.pid, self._kill_pipes)
        return child.pid

    def _stream(self, rank: int | None) -> Stream:
        return rank if self.stage.part == RANKS else self.stage.part

    def _on_message(self, line: LocalConnection, message: dict[str, Any]) -> bool:
        if "shim" in message:
            self._launchers.update(message["shim"])
            if self._is_as_planned(message["world_size"], message["rank"]):
                self._context.recorder.add(line.descriptors[0], self._attempt, message["rank"])
        elif "started" in message:
            self._started.add(message["started"])
        elif "exited" in message:
            self._exited(message["exited"], message["code"], None if self._plan["container"] else message["pid"])
            return message["exited"] in self._succeeded
        elif "daemon" in message:
            self.daemons[message["node"]] = message["daemon"]
        return False

    def _is_as_planned(self, world_size: int, rank: int | None) -> bool:
        planned = self._context.spec["world_size"]
        if world_size != planned:
            problem = f"its ranks were given a world size of {world_size}, and the plan has {planned}"
        elif rank is not None and rank not in self._plan["ranks"]:
            problem = f"the launcher started rank {rank} here, which the plan has elsewhere"
        else:
            return True
        if not self.is_terminating and not self.failure:
            self.failure = causes.cause("world_size", self._plan["node"], problem)
        return False

    def _exited(self, rank: int | None, code: int, pid: int | None = None) -> None:
        step = {"step": self.stage.name} if self.stage.name else {}
        self._context.folder.note("exit", attempt=self._attempt, rank=rank, code=code, **step)
        self._codes[rank] = code
        if self.is_terminating or self.expects_exits:
            return
        if rank in self._expected and code == 0:
            self._exited_cleanly(rank)
        elif rank is not None or not (self.failure or self.all_succeeded):
            # Once the ranks have reported, the launcher's own status adds nothing, and it is often wrong.
            node, tail = self._plan["node"], self._context.recorder.tail(self._stream(rank))
            signatures = self._context.spec["signatures"]
            if self.stage.name:
                failure = root_cause.step_cause(node, self.stage.name, code, tail, signatures)
            elif self._plan["opaque"]:
                failure = root_cause.script_cause(node, code, tail, signatures)
            else:
                failure = root_cause.exit_cause(node, rank, code, tail, signatures)
                failure["pid"] = None if rank is None else pid
            self.failure = root_cause.merged(self.failure, failure)

    def _exited_cleanly(self, rank: int | None) -> None:
        if self.stage.part == RANKS:
            spec, tail = self._context.spec, self._context.recorder.tail(rank)
            if failure := root_cause.clean_exit_cause(self._plan["node"], rank, tail, spec["signatures"]):
                self.failure = root_cause.merged(self.failure, failure)
                return
            self.shortfall = self.shortfall or shortfall(tail, spec["progress"])
        self._succeeded.add(rank)

    def reap(self) -> None:
        """Also collects orphans, which the kernel hands to us."""
        for pid, code in processes.reap():
            if pid in self._children:
                child, rank = self._children.pop(pid)
                child.returncode = code
                self._exited(rank, code, pid)
        if self._children and time.monotonic() >= self._search_at:
            self._search_for_a_rank()

    def _search_for_a_rank(self) -> None:
        """One that a script of the user's has started shows its world size only in its variables."""
        now = time.monotonic()
        self._search_at = now + (0.2 if now < self._search_often_until else 2)
        for env in processes.environments(marks_of(self._context.spec)).values():
            # The script itself has the node's RANK and no LOCAL_RANK.
            if "LOCAL_RANK" in env and env.get("WORLD_SIZE", "").isdigit():
                self._search_at = math.inf
                self._is_as_planned(int(env["WORLD_SIZE"]), None)
                return

    def terminate(self, grace: float) -> None:
        """Begin to end everything, with KILL after the grace. A later call can only bring the KILL forward."""
        self.teardown.begin(grace)

    def continue_termination(self) -> None:
        if self.is_terminating and not self.is_ended and self._tear_down():
            self._kill_pipes.close()
            self._context.recorder.finish()
            if self._local_server:
                self._local_server.close()
            self.is_ended = True

    def _tear_down(self) -> bool:
        return self.teardown.poll(self._launchers)
