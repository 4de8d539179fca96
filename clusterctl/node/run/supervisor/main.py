"""The supervisor's process: it owns all that a run starts on one node, and does as the coordinator orders."""

from __future__ import annotations

import contextlib
import json
import os
import selectors
import signal
import time
from pathlib import Path
from typing import Any

from clusterctl.node import host, processes
from clusterctl.node.files import write_json
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.logs.logfile import LogWriter
from clusterctl.node.run.logs.recorder import Recorder
from clusterctl.node.run.metrics.metrics_writer import MetricsWriter
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.spec import FORMAT, Spec
from clusterctl.node.run.model.status import DesiredState, NodeReport, NodeStatus
from clusterctl.node.run.record import daemon, drains
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc import tls
from clusterctl.node.run.rpc.coordinator_client import CoordinatorClient
from clusterctl.node.run.rpc.waker import Waker
from clusterctl.node.run.slots.assignment import allotment_of
from clusterctl.node.run.slots.leases import Lease, new_name
from clusterctl.node.run.supervisor import rules, watchdog
from clusterctl.node.run.supervisor.node_attempt import NodeAttempt
from clusterctl.node.run.workers.worker_group import Setting

POLL_SECONDS = 0.25
HALT_POLL_SECONDS = 0.05
# Held until the ranks have ended, so that even a full disk has room for the verdict.
RESERVE_BYTES = 128 * 1024


def main(path: Path) -> None:
    folder = RunFolder(path)
    handover, lock = daemon.detach(folder, "supervisor")
    host.raise_descriptor_limit()
    # Taken before the watchdog forks, so that the slots stay the run's while a killed supervisor is replaced.
    if "ticket" in handover:
        from clusterctl.node.run.queue.queue_agent import QueueAgent  # Other launches are spared its imports.

        queue_agent = QueueAgent(folder, handover)
        if not (port := queue_agent.wait()):
            return
        handover["coordinator_port"], lease = port, queue_agent.lease
    else:
        lease = _join_lease(folder.launched_spec())

    def supervise(deadline: watchdog.Deadline) -> None:
        processes.adopt_orphans()
        supervisor = Supervisor(folder, handover, deadline, lease)
        daemon.announce(os.getpid())
        supervisor.run()

    watchdog.guard(folder, lock, supervise)


def _join_lease(spec: Spec) -> Lease | None:
    allotment = allotment_of(spec["node_template"])
    if not allotment or not allotment["lock_file"]:
        # With no slots it holds nobody back. It lets another user's bootstrap see that the node is in use.
        with contextlib.suppress(Refusal):
            return Lease(new_name(spec["id"]), spec["id"], spec["job"], [])
        return None
    return Lease.joined(allotment["lock_file"], spec["id"], spec["job"], allotment["slots"])


class Supervisor:
    def __init__(
        self, folder: RunFolder, handover: dict[str, Any], deadline: watchdog.Deadline, lease: Lease | None
    ) -> None:
        self._folder = folder
        self._spec = spec = folder.launched_spec()
        self._node = spec["plan"]["node"]
        self._handover = handover
        self._deadline = deadline
        self._lease = lease
        self._sharing_key = json.dumps(handover["credentials"])
        self._selector = selectors.DefaultSelector()
        self._log = LogWriter(folder.logs, spec["log_size"])
        recorder = Recorder(self._log, [os.fsencode(value) for value in handover["secrets"].values()])
        self._metrics_writer = MetricsWriter(folder, spec["progress"])
        self._setting = Setting(folder, spec, recorder, self._selector, {}, handover["secrets"])
        self._checkpoint_manager = None
        if settings := spec["checkpoints"]:
            from clusterctl.node.run.checkpoints.replicate.checkpoint_manager import (
                CheckpointManager,  # Other runs are spared its imports.
            )

            address = spec["plan"]["address"]
            self._checkpoint_manager = CheckpointManager(
                spec["id"], self._node, address, settings, handover["credentials"], folder.path
            )
        self._failed_first = False  # A stop that comes after a failure must not take its place in the record.
        self._stop_grace: float | None = None
        self._fenced_at: float | None = None
        self._is_retiring = False
        self._noted_drains: set[str] = set()
        self._saved: NodeStatus | None = None
        self._orders: DesiredState | None = None
        self._node_attempt = self._first_node_attempt(deadline.is_revived)
        self._revived_in = self._node_attempt.attempt if deadline.is_revived else None
        waker = self._wake_on_signals()
        self._coordinator_client = CoordinatorClient(
            self._node,
            (spec["coordinator_address"], handover["coordinator_port"]),
            tls.context_for(handover["credentials"], folder.path, server=False),
            self._report(),
            waker.wake,
            deadline.extend,
        )
        self._save()

    def _first_node_attempt(self, is_revived: bool) -> NodeAttempt:
        if not is_revived:
            return self._new_node_attempt(self._spec["first_attempt"], self._spec["workers"], self._spec["after_done"])
        attempt = status["report"]["attempt"] if (status := self._folder.status()) else 1
        node_attempt = self._new_node_attempt(
            max(attempt, self._spec["first_attempt"]), self._folder.spec()["workers"], None
        )
        node_attempt.fail("its supervisor was killed")
        node_attempt.work.halt(0)
        return node_attempt

    def _new_node_attempt(self, attempt: int, workers: list[str], after_done: int | None) -> NodeAttempt:
        with contextlib.suppress(OSError):
            self._folder.reserve_file.write_bytes(os.urandom(RESERVE_BYTES))
        return NodeAttempt(self._setting, attempt, workers, after_done, self._checkpoint_manager)

    def _wake_on_signals(self) -> Waker:
        waker = Waker()
        self._selector.register(waker, selectors.EVENT_READ, waker.clear)
        signal.set_wakeup_fd(waker.write_end, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: self._retire())
        return waker

    def _retire(self) -> None:
        self._is_retiring = True
        self._node_attempt.fail("its supervisor was sent SIGTERM, as at a shutdown")

    def run(self) -> None:
        move = ""
        while move != "leave":
            is_hurried = self._node_attempt.work.is_tearing_down or move == "turn"
            events = self._selector.select(HALT_POLL_SECONDS if is_hurried else POLL_SECONDS)
            try:
                for key, _ in events:
                    key.data()
                self._node_attempt.tend(self._orders)
                move = self._obey()
                self._node_attempt.tend(self._orders)
            except Exception as error:  # Whatever goes wrong here, the ranks must not be left without an owner.
                self._node_attempt.fail(f"its supervisor failed: {type(error).__name__}: {error}")
                self._node_attempt.work.halt(self._spec["stop_grace"])
            self._tend_lease(is_leaving=move == "leave")
            self._coordinator_client.publish(self._report())
            self._save()
        self._leave()

    def _tend_lease(self, is_leaving: bool) -> None:
        """The slots are free before anyone is told that the run is over, unless something of it is left."""
        work = self._node_attempt.work
        is_last_attempt = is_leaving or self._stop_grace is not None or not self._spec["restarts"]
        if self._lease and work.is_ended and is_last_attempt and not work.worker_group.survivors:
            self._lease.end()
        elif self._lease:
            self._lease.renew()

    def _obey(self) -> str:
        # In this order, the orders are at least as new as the time says.
        silence = time.monotonic() - self._coordinator_client.confirmed_at
        is_overdue = time.monotonic() > self._coordinator_client.expires_at
        self._orders = orders = self._coordinator_client.orders
        node_attempt, spec = self._node_attempt, self._spec
        self._stop_grace = self._folder.requested_grace(spec["stop_grace"])
        if (
            self._stop_grace is None
            and node_attempt.work.worker_group.is_halting
            and node_attempt.failed_at is not None
        ):
            self._failed_first = not spec["restarts"]
        standing = rules.SupervisorState(
            node_attempt.attempt,
            node_attempt.work.has_begun,
            node_attempt.work.is_ended,
            silence,
            None if node_attempt.failed_at is None else time.monotonic() - node_attempt.failed_at,
            self._stop_grace is not None,
            self._is_retiring,
            is_overdue,
        )
        move = rules.next_move(standing, orders, spec["failure_timeout"], spec["restarts"])
        if move == "fence" or (move == "leave" and silence > spec["failure_timeout"] and not self._has_verdict):
            self._fence()
        elif move == "stop" and self._stop_grace is not None:
            self._coordinator_client.publish(self._report())  # Before our peers' ranks notice.
            node_attempt.stop(self._stop_grace, orders["ledger"]["last_save"] if orders else None)
        elif orders:
            self._fenced_at = None
            self._follow(move, orders)
        elif move == "halt":
            node_attempt.work.halt(spec["stop_grace"])
        return move

    @property
    def _has_verdict(self) -> bool:
        return bool(self._orders and self._orders["action"] == "leave")

    def _fence(self) -> None:
        node_attempt = self._node_attempt
        if not self._fenced_at:
            self._fenced_at = time.time()
            self._folder.note("fenced", reason=self._coordinator_client.problem)
        if self._stop_grace is None and not node_attempt.work.all_succeeded and not node_attempt.work.is_ended:
            node_attempt.fail("it lost touch with the coordinator, and ended its ranks", "node_lost")
        node_attempt.work.halt(0)

    def _follow(self, move: str, orders: DesiredState) -> None:
        node_attempt, run = self._node_attempt, orders["run"]
        if move == "turn":
            node_attempt.close()
            self._node_attempt = self._new_node_attempt(run["attempt"], run["workers"], run["after_done"])
            if orders["action"] in ("work", "freeze", "probe") and self._node_attempt.is_seated:
                self._node_attempt.fail(
                    "its supervisor was killed"
                )  # Its predecessor had joined, and could not note it.
        elif move == "kill":
            node_attempt.work.halt(0)
        elif move == "halt" and orders["is_stop"]:
            node_attempt.stop(orders["grace"], orders["ledger"]["last_save"])
        elif move == "halt":
            node_attempt.work.halt(orders["grace"])
        elif move in ("freeze", "probe"):
            node_attempt.freeze(then_probe=move == "probe")
        elif move == "work":
            node_attempt.go_on(orders, self._sharing_key)
        if self._checkpoint_manager and run["attempt"] == self._node_attempt.attempt:
            peer = orders["peer"]
            self._checkpoint_manager.obey(
                orders["ledger"], (self._spec["addresses"][peer[0]], peer[1]) if peer else None
            )
        if new := run["drained"].keys() - self._noted_drains:
            self._noted_drains |= new
            with contextlib.suppress(OSError):
                why = {node: f"{self._spec['id']}: {run['drained'][node]}" for node in new}
                drains.add({node: {"reason": reason, "time": time.time()} for node, reason in why.items()})

    def _report(self) -> NodeReport:
        node_attempt, work = self._node_attempt, self._node_attempt.work
        holding = self._checkpoint_manager.report() if self._checkpoint_manager else None
        return {
            "attempt": node_attempt.attempt,
            "phase": "ended" if work.is_ended else "waiting" if work.is_untouched else "working",
            "master_port": node_attempt.master_port,
            "stages_done": work.stages_done,
            "after_done": work.after_done,
            "step": work.step,
            "daemons": {} if work.all_started else dict(work.worker_group.daemons),
            "all_started": work.all_started,
            "all_succeeded": node_attempt.all_succeeded,
            "failures": node_attempt.failures,
            "stop_grace": None if self._failed_first else self._stop_grace,
            "survivors": work.worker_group.survivors,
            "is_retiring": self._is_retiring,
            "can_restart": bool(self._spec["restarts"]) and not self._has_verdict and not self._fenced_at,
            "has_evidence": node_attempt.diagnosis.has_evidence,
            "is_frozen": node_attempt.diagnosis.is_frozen,
            "stacks": node_attempt.diagnosis.stacks,
            "liveness": node_attempt.liveness(
                bool(self._orders and self._orders["listen"]), holding["stirred"] if holding else 0
            ),
            "holding": holding,
            "checkpoint_manager_port": self._checkpoint_manager.port if self._checkpoint_manager else 0,
            "warning": node_attempt.warning or (holding["problem"] if holding else None),
        }

    def _save(self) -> None:
        status: NodeStatus = {
            "format": FORMAT,
            "report": {
                **self._coordinator_client.report,
                "liveness": None,
                "holding": None,
            },  # They change all the time.
            "run": self._orders["run"] if self._orders else None,
            "link_problem": self._coordinator_client.problem,
            "fenced_at": self._fenced_at,
            "last_contact": self._coordinator_client.last_contact if self._fenced_at else None,
            "revived_in": self._revived_in,
            "dropped_lines": self._log.dropped_lines,
            "slots": self._lease.slots if self._lease else [],
            "admission": self._spec.get("admission"),
            "queue": None,
        }
        if status != self._saved:
            with contextlib.suppress(OSError):  # With a full disk, try again next time.
                if self._node_attempt.work.is_ended:
                    self._folder.reserve_file.unlink(missing_ok=True)
                write_json(self._folder.status_file, status)
                self._saved = status

    def _leave(self) -> None:
        self._folder.note("supervisor_left")
        self._coordinator_client.leave()
        self._deadline.release()
        self._metrics_writer.close()
        spec, run = self._spec, self._orders and self._orders["run"]
        if self._checkpoint_manager:
            self._checkpoint_manager.close(has_succeeded=bool(run and run["state"] == "succeeded"))
        if (
            run
            and self._fenced_at
            and spec["notify"]
            and self._node == spec["backup_notifier"]
            and self._stop_grace is None
        ):
            from clusterctl.node.run.coordinator import (
                notifications,  # It takes a fifth of a supervisor's start to import.
            )

            cause = causes.cause("node_lost", spec["coordinator"], f"{self._node} lost touch with the coordinator")
            news = {
                "id": spec["id"],
                "job": spec["job"],
                "state": "lost",
                "attempt": run["attempt"],
                "nodes": run["workers"],
                "cause": cause,
            }
            notifications.send(
                spec["notify"], self._handover["notify_secrets"], "failure", news, self._folder.note
            ).join()
