"""What the coordinator knows, and the desired state that follows from it. Nothing here does I/O."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any, Mapping

from clusterctl.node.run.checkpoints.ledger import EMPTY
from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.checkpoints import Ledger
from clusterctl.node.run.model.spec import PastAttempt, Spec
from clusterctl.node.run.model.status import CoordinatorStatus, DesiredState, Liveness, NodeReport, Waiting

_ACTIONS = {
    "joining": "wait",
    "working": "work",
    "collecting_errors": "work",
    "suspending": "suspend",
    "dumping_stacks": "dump_stacks",
    "ending": "terminate",
    "backoff": "terminate",
    "waiting": "terminate",
    "taking_over": "terminate",
    "concluding": "terminate",
    "deposed": "terminate",
    "over": "exit",
}


@dataclass(frozen=True)
class Settings:
    """What never changes during a coordinator's life."""

    members: tuple[str, ...]
    procs: Mapping[str, int]  # Of those that can train, in the order in which they replace a worker.
    sizes: tuple[int, ...]  # The numbers of workers that the job can run on.
    failure_timeout: float
    stop_grace: float
    first_attempt: int = 1
    restarts: int = 0
    stall_timeout: float | None = None
    has_progress_pattern: bool = False
    coordinator: str = ""
    has_failover: bool = False
    wait_for_nodes: float = 0
    restores_own: bool = False


@dataclass(frozen=True)
class Activity:
    """When the workers last showed each sign of life, which is what hang_detector goes by."""

    progress_at: float
    busy_at: float
    io_at: float  # When data was last read or written, which a wait that only spins never does.
    progress_seconds: int = 0  # How many seconds of this stage have had any.
    longest_pause: float = 0.0  # For ranks, of the whole run.
    stopped_since: float | None = None
    has_warned: bool = False  # Of the present pause.


@dataclass(frozen=True)
class Attempt:
    number: int
    workers: tuple[str, ...]
    term: int = 1
    stage: int = 0
    master_port: int | None = None
    started_at: float | None = None
    failures: Mapping[str, Cause] = field(default_factory=dict)  # By node, in the order of their arrival.
    cause: Cause | None = None
    ledger: Ledger = field(default_factory=lambda: EMPTY)
    activity: Activity | None = None
    samples_processes: bool = False
    alarm: str | None = None
    furthest_step: int | None = None
    recoveries: int = 0
    after_done: int | None = None
    isolated_from: Mapping[str, float] = field(default_factory=dict)  # When the coordinator last was, from each node.
    is_reported: bool = False  # An earlier coordinator has given notice of its failure.


@dataclass(frozen=True)
class State:
    settings: Settings
    attempt: Attempt
    since: float
    grace: float
    phase: str = "joining"
    reports: Mapping[str, NodeReport] = field(default_factory=dict)  # Each member's latest, of whichever attempt.
    last_seen: Mapping[str, float] = field(default_factory=dict)
    back_at: Mapping[str, float] = field(default_factory=dict)  # When each last came back, or began its checks.
    echoes: Mapping[str, float] = field(default_factory=dict)  # When we sent the newest reply that each has had.
    deadline: float = math.inf  # For the attempt's processes.
    silent: tuple[str, ...] = ()
    started_at: float | None = None
    ended_at: float | None = None
    verdict: str | None = None
    history: tuple[PastAttempt, ...] = ()
    earlier_cause: Cause | None = None
    earlier_after_done: int | None = None
    not_restarted: str | None = None
    drained: Mapping[str, str] = field(default_factory=dict)  # With the reason for each.
    attempts_without_progress: int = 0
    furthest_step: int | None = None
    longest_pause: float = 0.0
    waiting: Waiting | None = None
    ports: Mapping[str, int] = field(default_factory=dict)
    term: int = 1
    elected_at: float = 0.0
    predecessor: str | None = None
    old_ranks_gone_at: float = 0.0  # By then, the predecessor's ranks are gone from the nodes that do not answer.
    voters: tuple[tuple[str, ...], ...] = ()  # None until all members have joined.
    lost: Mapping[str, str] = field(default_factory=dict)
    checkpoint_holders: tuple[tuple[str, ...], ...] = ()
    decision: int = 0
    decided: tuple[object, ...] = ()

    def with_attempt(self, **changes: Any) -> State:
        return replace(self, attempt=replace(self.attempt, **changes))

    def entering(self, phase: str, now: float) -> State:
        return replace(self, phase=phase, since=now)

    def silent_for(self, seconds: float, now: float) -> tuple[str, ...]:
        return tuple(node for node, last_seen in self.last_seen.items() if now - last_seen > seconds)

    @property
    def busy_workers(self) -> list[str]:
        """Those that may still have processes of this attempt."""
        workers = (node for node in self.attempt.workers if node in self.reports)
        return [node for node in workers if self.reported(node, "phase") != "ended"]

    def report_of(self, node: str) -> NodeReport | None:
        """On the present attempt."""
        report = self.reports.get(node)
        is_current = report and (report["attempt"], report["attempt_term"]) == (self.attempt.number, self.attempt.term)
        return report if is_current else None

    def obstacle_on(self, node: str) -> str | None:
        """What keeps a node from the next attempt for now."""
        if node in self.silent or not (report := self.reports.get(node)):
            return "it does not answer"
        if report["is_shutting_down"]:
            return "it is shutting down"
        return report["unfit"] or ("it is being checked" if self.is_being_checked(node) else None)

    def is_being_checked(self, node: str) -> bool:
        if node in self.silent or not (report := self.reports.get(node)) or report["unfit"]:
            return False
        return report["is_checking"] or (node in self.lost and report["checked_for"] != self.lost[node])

    @property
    def workers_reports(self) -> dict[str, NodeReport]:
        return {node: report for node in self.attempt.workers if (report := self.report_of(node))}

    @property
    def liveness(self) -> dict[str, Liveness]:
        return {node: report["liveness"] for node, report in self.workers_reports.items() if report["liveness"]}

    def reported(self, node: str, key: str) -> object:
        report = self.report_of(node)
        return report.get(key) if report else None

    def all_workers(self, flag: str) -> bool:
        return all(self.reported(node, flag) for node in self.attempt.workers)

    @property
    def step(self) -> str | None:
        """The name of the job's step that is under way."""
        return next(filter(None, (report["step"] for report in self.workers_reports.values())), None)

    @property
    def final_verdict(self) -> str | None:
        """A success is final at once, though the run may go on to upload its last checkpoint for hours."""
        is_final = self.phase in ("taking_over", "concluding", "over") or self.verdict == "succeeded"
        return self.verdict if is_final else None

    @property
    def restarts_left(self) -> int:
        return self.settings.restarts - (self.attempt.number - self.settings.first_attempt)


def furthest(*steps: int | None) -> int | None:
    return max((each for each in steps if each is not None), default=None)


def first_state(spec: Spec, now: float) -> State:
    settings = Settings(
        members=tuple(spec["members"]),
        procs={node: member["procs"] for node, member in spec["compute_nodes"].items()},
        sizes=tuple(spec["sizes"]),
        failure_timeout=spec["failure_timeout"],
        stop_grace=spec["stop_grace"],
        first_attempt=spec["first_attempt"],
        restarts=spec["restarts"],
        stall_timeout=spec["stall_timeout"],
        has_progress_pattern=bool(spec["progress"]),
        coordinator=spec["coordinator"],
        has_failover=spec["has_failover"],
        wait_for_nodes=spec["wait_for_nodes"],
        restores_own=bool(spec["checkpoints"] and spec["checkpoints"]["restore"] == "own"),
    )
    attempt = Attempt(spec["first_attempt"], tuple(spec["workers"]), after_done=spec["after_done"])
    return State(settings, attempt, now, spec["stop_grace"], history=tuple(spec["history"]), elected_at=now)


def run_status(state: State) -> CoordinatorStatus:
    """Times are on the clock that `step` was given."""
    attempt = state.attempt
    is_running = attempt.started_at is not None and state.phase != "backoff"
    is_waiting = state.waiting is not None and state.phase != "over"
    going_on = "waiting" if is_waiting else "running" if is_running else "starting"
    return {
        "state": (state.phase == "over" and state.verdict) or going_on,
        "attempt": attempt.number,
        "workers": list(attempt.workers),
        "world_size": sum(state.settings.procs[node] for node in attempt.workers),
        "started": state.started_at,
        "ended": state.ended_at,
        "ranks_end_in": 0 if state.ended_at is None else max(state.deadline - state.ended_at, 0),
        "cause": attempt.cause or state.earlier_cause,
        # The others may only not have found their new coordinator yet.
        "silent": [node for node in state.silent if state.phase != "taking_over" or node == state.predecessor],
        "alarm": attempt.alarm if state.phase == "working" else None,
        "after_done": attempt.after_done,
        "history": list(state.history),
        "not_restarted": state.not_restarted,
        "drained": dict(state.drained),
        "checkpoint": attempt.ledger["newest"],
        "safe_checkpoint": attempt.ledger["safe"],
        "checkpoint_holders": [list(each) for each in state.checkpoint_holders],
        "waiting": state.waiting if is_waiting else None,
        "ports": dict(state.ports),
        "coordinator": state.settings.coordinator,
        "term": state.term,
        "attempt_term": attempt.term,
        "voters": [list(each) for each in state.voters],
        "lost": dict(state.lost),
        "decision": state.decision,
        "verdict": state.final_verdict,
        "has_failed": attempt.cause is not None,
        "longest_pause": state.longest_pause,
        "furthest_step": state.furthest_step,
        "attempts_without_progress": state.attempts_without_progress,
        "serial": 0,
    }


def common_desired_state(state: State) -> DesiredState:
    attempt = state.attempt
    return {
        "action": _ACTIONS[state.phase],
        "stage": attempt.stage,
        "master_port": attempt.master_port,
        "grace": state.grace,
        "is_stop": state.verdict == "stopped",
        "sample_processes": attempt.samples_processes,
        "recoveries": attempt.recoveries,
        "collect_evidence": state.phase in ("collecting_errors", "suspending", "dumping_stacks"),
        "ledger": attempt.ledger,
        "daemon": None,
        "checkpoint_managers": {},
        "peer": None,
        "run": run_status(state),
    }


def first_time_to_live(state: State) -> float:
    """For a node that has not joined yet. After an election, any ranks that it has are of an earlier term."""
    return state.settings.failure_timeout if state.term == 1 else 0


def time_to_live(node: str, state: State, now: float) -> float:
    """For the node's processes, counted from when it sent the heartbeat that this answers."""
    report, timeout = state.reports.get(node), state.settings.failure_timeout
    return timeout if report and report["phase"] == "ended" else min(timeout, state.deadline - now)


def daemons(state: State) -> Mapping[str, str]:
    master = state.report_of(state.attempt.workers[0])
    return master["daemons"] if master else {}


def checkpoint_peer(state: State, node_rank: int) -> str | None:
    """Who takes a worker's copies. It stays the same while it is merely silent, or blips would scatter them."""
    workers = state.attempt.workers
    ring = (workers[(node_rank + step) % len(workers)] for step in range(1, len(workers)))
    others = (name for name in state.reports if name not in workers and name not in state.silent)
    return next((name for name in (ring if len(workers) > 1 else others) if name in state.reports), None)


def desired_state_for(node: str, state: State, common: DesiredState) -> DesiredState:
    desired = common.copy()
    desired["daemon"] = daemons(state).get(node)
    workers = state.attempt.workers
    if node in workers and state.reported(node, "checkpoints"):
        ports = {name: report["checkpoint_manager_port"] for name, report in state.reports.items()}
        answering = {name: port for name, port in ports.items() if name not in state.silent}
        peer = checkpoint_peer(state, workers.index(node))
        desired["peer"] = (peer, ports[peer]) if peer else None
        desired["checkpoint_managers"] = answering if state.attempt.started_at is None else {}
    return desired
