"""What the coordinator knows, and the orders that follow from it. Nothing here does I/O."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Mapping

from clusterctl.node.run.checkpoints.ledger import EMPTY, Ledger
from clusterctl.node.run.diagnosis.hang_detector import HangDetector
from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.spec import PastAttempt
from clusterctl.node.run.model.status import CoordinatorStatus, DesiredState, NodeReport

_ACTIONS = {
    "joining": "wait",
    "working": "work",
    "collecting_errors": "work",
    "suspending": "freeze",
    "dumping_stacks": "probe",
    "ending": "halt",
    "backoff": "halt",
    "over": "leave",
}


@dataclass(frozen=True)
class Rules:
    """What never changes during a coordinator's life."""

    members: tuple[str, ...]
    procs: Mapping[str, int]  # Of those that can train, in the order in which they stand in.
    sizes: tuple[int, ...]  # The numbers of workers that the job can run on.
    failure_timeout: float
    stop_grace: float
    first_attempt: int = 1
    restarts: int = 0
    stall_timeout: float | None = None
    has_progress_pattern: bool = False


@dataclass(frozen=True)
class Attempt:
    number: int
    workers: tuple[str, ...]
    stage: int = 0
    master_port: int | None = None
    started_at: float | None = None
    failures: Mapping[str, Cause] = field(default_factory=dict)  # By node, in the order of their arrival.
    cause: Cause | None = None
    ledger: Ledger = field(default_factory=lambda: EMPTY)
    hang_detector: HangDetector | None = None
    is_listening: bool = False
    alarm: str | None = None
    furthest_step: int | None = None
    recoveries: int = 0
    after_done: int | None = None


@dataclass(frozen=True)
class State:
    rules: Rules
    attempt: Attempt
    since: float
    grace: float
    phase: str = "joining"
    reports: Mapping[str, NodeReport] = field(default_factory=dict)  # Each member's latest, of whichever attempt.
    heard_at: Mapping[str, float] = field(default_factory=dict)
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
    fruitless_attempts: int = 0
    furthest_step: int | None = None
    longest_pause: float = 0.0

    def report_of(self, node: str) -> NodeReport | None:
        """On the present attempt."""
        report = self.reports.get(node)
        return report if report and report["attempt"] == self.attempt.number else None

    @property
    def workers_reports(self) -> dict[str, NodeReport]:
        return {node: report for node in self.attempt.workers if (report := self.report_of(node))}

    def said(self, node: str, key: str) -> object:
        report = self.report_of(node)
        return report.get(key) if report else None

    def all_workers(self, flag: str) -> bool:
        return all(self.said(node, flag) for node in self.attempt.workers)

    @property
    def step(self) -> str | None:
        """The name of the job's step that is under way."""
        return next(filter(None, (report["step"] for report in self.workers_reports.values())), None)

    @property
    def restarts_left(self) -> int:
        return self.rules.restarts - (self.attempt.number - self.rules.first_attempt)


def run_status(state: State) -> CoordinatorStatus:
    """Times are on the clock that `step` was given."""
    attempt = state.attempt
    is_running = attempt.started_at is not None and state.phase != "backoff"
    return {
        "state": (state.phase == "over" and state.verdict) or ("running" if is_running else "starting"),
        "attempt": attempt.number,
        "workers": list(attempt.workers),
        "world_size": sum(state.rules.procs[node] for node in attempt.workers),
        "started": state.started_at,
        "ended": state.ended_at,
        "ranks_end_in": 0 if state.ended_at is None else max(state.deadline - state.ended_at, 0),
        "cause": attempt.cause or state.earlier_cause,
        "silent": list(state.silent),
        "alarm": attempt.alarm if state.phase == "working" else None,
        "after_done": attempt.after_done,
        "history": list(state.history),
        "not_restarted": state.not_restarted,
        "drained": dict(state.drained),
        "checkpoint": attempt.ledger["newest"],
        "safe_checkpoint": attempt.ledger["safe"],
        "serial": 0,
    }


def common_orders(state: State) -> DesiredState:
    attempt = state.attempt
    return {
        "action": _ACTIONS[state.phase],
        "stage": attempt.stage,
        "master_port": attempt.master_port,
        "grace": state.grace,
        "is_stop": state.verdict == "stopped",
        "listen": attempt.is_listening,
        "recoveries": attempt.recoveries,
        "inquire": state.phase in ("collecting_errors", "suspending", "dumping_stacks"),
        "ledger": attempt.ledger,
        "daemon": None,
        "checkpoint_managers": {},
        "peer": None,
        "run": run_status(state),
    }


def time_to_live(node: str, state: State, now: float) -> float:
    """For the node's processes, counted from when it sent the heartbeat that this answers."""
    report, timeout = state.reports.get(node), state.rules.failure_timeout
    return timeout if report and report["phase"] == "ended" else min(timeout, state.deadline - now)


def daemons(state: State) -> Mapping[str, str]:
    master = state.report_of(state.attempt.workers[0])
    return master["daemons"] if master else {}


def orders_for(node: str, state: State, common: DesiredState) -> DesiredState:
    orders = common.copy()
    orders["daemon"] = daemons(state).get(node)
    workers = state.attempt.workers
    if node in workers and state.said(node, "holding"):
        ports = {
            name: each["checkpoint_manager_port"] for name, each in state.reports.items() if name not in state.silent
        }
        node_rank = workers.index(node)
        others = (*workers[node_rank + 1 :], *workers[:node_rank]) or tuple(name for name in ports if name != node)
        # Not another while a worker is merely silent: copies would be scattered by every blip.
        orders["peer"] = next(
            ((name, state.reports[name]["checkpoint_manager_port"]) for name in others if name in state.reports), None
        )
        orders["checkpoint_managers"] = ports if state.attempt.started_at is None else {}
    return orders
