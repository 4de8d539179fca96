"""One stage's processes on one node: starting them, learning how they end, and ending all that they left."""

from __future__ import annotations

import contextlib
import os
import selectors
import subprocess
from typing import Any, Mapping, NamedTuple

from clusterctl.node import processes
from clusterctl.node.run.diagnosis import root_cause
from clusterctl.node.run.logs.logfile import Stream
from clusterctl.node.run.logs.recorder import Recorder
from clusterctl.node.run.metrics.early_exit import shortfall
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.planning.stages import RANKS, Stage
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc.local_server import Line, LocalServer
from clusterctl.node.run.workers import hangup
from clusterctl.node.run.workers.process_start import CANNOT_START, spelled_out, start_process
from clusterctl.node.run.workers.rank_discovery import RankDiscovery
from clusterctl.node.run.workers.teardown import Teardown


class Context(NamedTuple):
    """What is the same for every stage."""

    folder: RunFolder
    spec: Spec
    recorder: Recorder
    selector: selectors.BaseSelector
    environment: Mapping[str, str]
    secrets: Mapping[str, str]


class WorkerGroup:
    def __init__(self, context: Context, stage: Stage) -> None:
        self.stage = stage
        self.failures: list[Cause] = []  # At most one: the likeliest cause on this node.
        self.daemons: dict[str, str] = {}  # The commands that mpirun wants run, by node.
        self.is_ended = False
        self.shortfall: str | None = None
        self._context = context
        self._plan = plan = context.spec["plan"]
        self.teardown = Teardown()
        self._kill_pipes = contextlib.ExitStack()
        self._attempt = 0
        self._children: dict[int, tuple[subprocess.Popen[bytes], int | None]] = {}
        self._local_server: LocalServer | None = None
        self._discovery: RankDiscovery | None = None
        # A step, or a script that calls a launcher itself, has no ranks that report. It counts as the rank None.
        self._has_ranks = stage.part == RANKS and not plan["opaque"]
        self._expected: set[int | None] = set(plan["ranks"]) if self._has_ranks else {None for _ in stage.starts}
        self._launchers: set[int] = set()
        self._started: set[int | None] = set()
        self._succeeded: set[int | None] = set()
        self._codes: dict[int | None, int] = {}  # Also of those that ended because we asked.
        self._expects_exits = False

    @property
    def has_begun(self) -> bool:
        return bool(self._attempt)

    @property
    def is_pending(self) -> bool:
        return not self._attempt and not self.is_terminating

    @property
    def is_terminating(self) -> bool:
        return self.teardown.kill_at is not None

    @property
    def all_started(self) -> bool:
        return bool(self._attempt) and self._started >= self._expected

    @property
    def all_succeeded(self) -> bool:
        return bool(self._attempt) and not self.failures and self._succeeded >= self._expected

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

    def expect_exits(self) -> None:
        """From now on an exit is our own doing: neither a failure nor a success."""
        self._expects_exits = True

    def tail_of(self, rank: int) -> list[str]:
        return self._context.recorder.tail(rank if self._has_ranks else None)

    def send(self, signal_name: str) -> None:
        self.teardown.send_to_ranks(signal_name, self._launchers)

    def start(self, attempt: int, runtime: Mapping[str, str]) -> None:
        self._attempt = attempt
        context = self._context
        if self.stage.part == RANKS and self.stage.starts and self._plan["opaque"] and context.spec["check_world_size"]:
            self._discovery = RankDiscovery(context.spec)
        if self.stage.starts:
            self._local_server = LocalServer(context.folder, context.selector, self._on_message)
            self._start_processes(runtime)

    def _start_processes(self, runtime: Mapping[str, str]) -> None:
        context = self._context
        for start in self.stage.starts:
            argv, env = spelled_out(start, self._plan, context.folder, context.environment, runtime)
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
        hangup.kill_with_us(child.pid, self._kill_pipes)
        return child.pid

    def _stream(self, rank: int | None) -> Stream:
        return rank if self.stage.part == RANKS else self.stage.part

    def _on_message(self, line: Line, message: dict[str, Any]) -> bool:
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
        if not self.is_terminating and not self.failures:
            self.failures = [causes.cause("world_size", self._plan["node"], problem)]
        return False

    def _exited(self, rank: int | None, code: int, pid: int | None = None) -> None:
        step = {"step": self.stage.name} if self.stage.name else {}
        self._context.folder.note("exit", attempt=self._attempt, rank=rank, code=code, **step)
        self._codes[rank] = code
        if self.is_terminating or self._expects_exits:
            return
        if rank in self._expected and code == 0:
            self._exited_cleanly(rank)
        elif rank is not None or not (self.failures or self.all_succeeded):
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
            self._add_failure(failure)

    def _add_failure(self, failure: Cause) -> None:
        self.failures = [root_cause.merged(self.failures[0] if self.failures else None, failure)]

    def _exited_cleanly(self, rank: int | None) -> None:
        if self.stage.part == RANKS:
            spec, tail = self._context.spec, self._context.recorder.tail(rank)
            if failure := root_cause.clean_exit_cause(self._plan["node"], rank, tail, spec["signatures"]):
                self._add_failure(failure)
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
        if self._discovery and self._children and (world_size := self._discovery.world_size()) is not None:
            self._is_as_planned(world_size, None)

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
        return self.teardown.go_on(self._launchers)
