"""The supervisor's process: it owns all that a run starts on one node, and brings it to the desired state."""

from __future__ import annotations

import contextlib
import json
import os
import selectors
import signal
import ssl
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clusterctl.node import host, network, processes, tls
from clusterctl.node.run.election.rules import address_of, first_ballot
from clusterctl.node.run.logs.log_replicator import LogReplicator
from clusterctl.node.run.logs.logfile import LogWriter
from clusterctl.node.run.logs.recorder import Recorder
from clusterctl.node.run.metrics.metrics_writer import MetricsWriter
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.status import IDLE_REPORT, Ballot, CoordinatorStatus, DesiredState, NodeReport
from clusterctl.node.run.record import ballot_file, boot_hook, daemon
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.record.status_writer import StatusWriter
from clusterctl.node.run.rpc.coordinator_client import CoordinatorClient
from clusterctl.node.run.rpc.peer_server import PeerServer
from clusterctl.node.run.rpc.waker import Waker
from clusterctl.node.run.supervisor import rules, watchdog
from clusterctl.node.run.supervisor.drain_notes import DrainNotes
from clusterctl.node.run.supervisor.node_attempt import NodeAttempt
from clusterctl.node.run.supervisor.slot_hold import SlotHold, launch_lease
from clusterctl.node.run.supervisor.spawner import Spawner
from clusterctl.node.run.workers.worker_group import Context

if TYPE_CHECKING:
    from clusterctl.node.run.supervisor.failover import Failover

POLL_SECONDS = 0.25
FAST_POLL_SECONDS = 0.05
# Held until the ranks have ended, so that even a full disk has room for the verdict.
RESERVE_BYTES = 128 * 1024


def main(path: Path) -> None:
    folder = RunFolder(path)
    startup, lock = daemon.detach(folder, "supervisor")
    host.raise_descriptor_limit()
    spec = folder.launched_spec()
    spawner = Spawner(folder) if spec["has_failover"] or spec["checkpoints"] else None
    startup = {"secrets": {}, "notify_secrets": {}, **startup}
    # Taken before the watchdog forks, so that the slots stay the run's while a killed supervisor is replaced.
    if "ticket" in startup:
        from clusterctl.node.run.queue.queue_agent import QueueAgent  # Other launches are spared its imports.

        queue_agent = QueueAgent(folder, startup)
        if not (port := queue_agent.wait()):
            return
        startup["coordinator_port"], lease = port, queue_agent.lease
        slots = SlotHold(folder.launched_spec(), lease)
    elif not startup.get("is_rejoining"):
        slots = SlotHold(spec, launch_lease(spec))
    elif (ballot := ballot_file.read(folder, spec)) and ballot["run"]:
        (slots := SlotHold(spec, None)).keep()
    else:  # It had not joined yet, or its disk was full, so it cannot know what it has promised.
        boot_hook.remove(folder)
        daemon.announce(None)
        return

    def supervise(deadline: watchdog.Deadline) -> None:
        processes.adopt_orphans()
        supervisor = Supervisor(folder, startup, deadline, slots, spawner)
        daemon.announce(os.getpid())
        supervisor.run()

    watchdog.guard(folder, lock, supervise)


class Supervisor:
    def __init__(
        self,
        folder: RunFolder,
        startup: dict[str, Any],
        deadline: watchdog.Deadline,
        slots: SlotHold,
        spawner: Spawner | None,
    ) -> None:
        self._folder = folder
        self._spec = spec = folder.launched_spec()
        self._node = spec["plan"]["node"]
        self._startup = startup
        self._deadline = deadline
        self._slots = slots
        self._spawner = spawner
        has_rebooted = bool(startup.get("is_rejoining"))
        context = tls.context_for(startup["credentials"], folder.path, server=False)
        self._peer_server = None
        if len(spec["members"]) > 1 or spec["has_failover"]:
            listener = network.claim_port(spec["plan"]["address"], ballot_file.last_port(folder), spec["has_failover"])
            self._peer_server = PeerServer(listener, tls.context_for(startup["credentials"], folder.path, server=True))
        self._sharing_key = json.dumps(startup["credentials"])
        self._selector = selectors.DefaultSelector()
        self._log = LogWriter(folder.logs, spec["log_size"], spec["first_attempt"] > 1 or has_rebooted)
        self._log_replicator = None
        if self._peer_server and len(spec["members"]) > 1:
            self._log_replicator = LogReplicator(folder, spec, self._peer_server, context)
        recorder = Recorder(self._log, ())
        self._metrics_writer = MetricsWriter(folder, spec["progress"])
        self._checkpoint_manager = None
        if settings := spec["checkpoints"]:
            # Other runs are spared its imports.
            from clusterctl.node.run.checkpoints.replicate.checkpoint_manager import CheckpointManager

            address = spec["plan"]["address"]
            self._checkpoint_manager = CheckpointManager(
                spec["id"], self._node, address, settings, startup["credentials"], folder.path, self._spawn_with_secrets
            )
        self._context = Context(folder, spec, recorder, self._selector, startup["secrets"], self._checkpoint_manager)
        self._failed_first = False  # A stop that comes after a failure must not take its place in the record.
        self._stop_grace: float | None = None
        self._fenced_at: float | None = None
        self._has_had_sigterm = self._is_shutting_down = False
        waker = self._wake_on_signals()
        ballot = ballot_file.read(folder, spec) or first_ballot(spec["coordinator"], startup.get("coordinator_port"))
        self._drain_notes = DrainNotes(spec["id"], ballot["run"]["drained"] if ballot["run"] else {})
        self._status = StatusWriter(folder)
        self._desired: DesiredState | None = None
        self._attempt = self._first_attempt(deadline.is_respawned, has_rebooted)
        self._respawned_in = self._attempt.number if deadline.is_respawned or has_rebooted else None
        self._failover: Failover | None = None
        self._client = CoordinatorClient(
            self._node,
            address_of(ballot, spec["addresses"]),
            context,
            {**self._report(), "term": ballot["term"], "is_checking": has_rebooted},
            waker.wake,
            deadline.extend,
        )
        if spec["has_failover"]:
            self._failover = self._join_failover(ballot, context)
            self._desired = self._failover.orders()
        self._save()

    def _spawn_with_secrets(self, role: str, handover: dict[str, Any]) -> None:
        assert self._spawner
        self._spawner.spawn(role, {**handover, "secrets": self._context.secrets})

    def _join_failover(self, ballot: Ballot, context: ssl.SSLContext) -> Failover:
        from clusterctl.node.run.supervisor.failover import Failover  # Other runs are spared its imports.

        assert self._peer_server and self._spawner
        parts = self._client, self._peer_server, context, self._spawner
        return Failover(self._folder, self._spec, self._startup, ballot, *parts)

    def _first_attempt(self, is_respawned: bool, has_rebooted: bool) -> NodeAttempt:
        first = self._spec["first_attempt"]
        if not is_respawned and not has_rebooted:
            return self._new_attempt(first, self._spec["workers"], self._spec["after_done"], term=1)
        status = self._folder.status()
        last: NodeReport = {**IDLE_REPORT, "attempt": first}
        last = status["report"] if status and status["report"]["attempt"] >= first else last
        attempt = self._new_attempt(last["attempt"], self._folder.spec()["workers"], None, last["attempt_term"])
        if is_respawned:
            attempt.fail("its supervisor was killed")
        elif last["all_succeeded"]:
            attempt.succeeded_before_reboot = True
        else:
            attempt.fail(causes.REBOOTED, "node_lost")
        attempt.stages.terminate(0)
        return attempt

    def _new_attempt(self, attempt: int, workers: list[str], after_done: int | None, term: int) -> NodeAttempt:
        with contextlib.suppress(OSError):
            self._folder.reserve_file.write_bytes(os.urandom(RESERVE_BYTES))
        # After a reboot, they come from a peer.
        self._context.recorder.secrets = tuple(map(os.fsencode, self._startup["secrets"].copy().values()))
        return NodeAttempt(self._context, attempt, workers, after_done, term)

    def _wake_on_signals(self) -> Waker:
        waker = Waker()
        self._selector.register(waker, selectors.EVENT_READ, waker.clear)
        signal.set_wakeup_fd(waker.write_end, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_has_had_sigterm", True))
        return waker

    def run(self) -> None:
        action = ""
        while action != "exit":
            is_urgent = self._attempt.stages.is_tearing_down or action == "next_attempt"
            events = self._selector.select(FAST_POLL_SECONDS if is_urgent else POLL_SECONDS)
            # Not in the handler, which may run while one attempt gives way to the next, and would fail the old one.
            if self._has_had_sigterm:
                self._is_shutting_down = True
                self._attempt.fail("its supervisor was sent SIGTERM, as at a shutdown")
            try:
                for key, _ in events:
                    key.data()
                self._attempt.poll(self._desired)
                action = self._reconcile()
                self._attempt.poll(self._desired)
            except Exception as error:  # Whatever goes wrong here, the ranks must not be left without an owner.
                self._attempt.fail(f"its supervisor failed: {type(error).__name__}: {error}")
                self._attempt.stages.terminate(self._spec["stop_grace"])
            if self._deadline.take_kill():  # After the polls, which may have taken the ranks' deaths for their own.
                self._attempt.note_watchdog_kill()
            self._update_slots(is_exiting=action == "exit")
            self._client.publish(self._report())
            self._save()
            if self._log_replicator:
                self._log_replicator.update(self._desired)
        self._exit()

    def _update_slots(self, is_exiting: bool) -> None:
        """The slots are free before anyone learns that the run is over, unless something of it is left."""
        stages = self._attempt.stages
        is_last_attempt = is_exiting or self._stop_grace is not None or not self._may_be_needed
        if stages.is_ended and is_last_attempt and not stages.group.teardown.survivors:
            # At a shutdown the lease's files stay, and keep the slots for the run while the node boots.
            if not (self._failover and self._is_shutting_down and self._stop_grace is None and not self._has_verdict):
                self._slots.release()
        else:
            self._slots.keep()

    @property
    def _may_be_needed(self) -> bool:
        return self._failover.wants_slots if self._failover else bool(self._spec["restarts"])

    def _reconcile(self) -> str:
        # In this order, the desired state is at least as new as `silence` says.
        silence = time.monotonic() - self._client.confirmed_at
        is_overdue = time.monotonic() > self._client.expires_at
        attempt, spec, failover = self._attempt, self._spec, self._failover
        self._desired = desired = failover.orders() if failover else self._client.orders
        self._stop_grace = self._folder.requested_grace(spec["stop_grace"])
        if self._stop_grace is None and attempt.stages.group.is_terminating and attempt.failed_at is not None:
            self._failed_first = not spec["restarts"]
        state = rules.SupervisorState(
            attempt.number,
            attempt.stages.has_begun,
            attempt.stages.is_ended,
            silence,
            None if attempt.failed_at is None else time.monotonic() - attempt.failed_at,
            self._stop_grace is not None,
            self._is_shutting_down,
            is_overdue,
            attempt.term,
            failover.elector.ballot["term"] if failover else 1,
            bool(failover and failover.is_abandoned),
        )
        action = rules.next_action(state, desired, spec)
        if action == "fence" or (action == "exit" and silence > spec["failure_timeout"] and not self._has_verdict):
            self._fence()
        elif action == "stop" and self._stop_grace is not None:
            self._client.publish(self._report())  # Before our peers' ranks notice.
            attempt.stop(self._stop_grace, desired["ledger"]["last_save"] if desired else None)
        elif desired:
            self._fenced_at = None
            self._apply(action, desired)
        elif action == "terminate":
            attempt.stages.terminate(spec["stop_grace"])
        if failover:
            failover.poll(desired, is_fenced=bool(self._fenced_at), is_idle=not self._attempt.stages.is_running)
        self._update_checkpoint_manager()
        return action

    def _update_checkpoint_manager(self) -> None:
        """Also during a stop, whose last checkpoint is yet to be uploaded."""
        if (manager := self._checkpoint_manager) and (desired := self._desired):
            manager.set_fenced(self._fenced_at is not None)
            if desired["run"]["attempt"] == self._attempt.number:
                peer = desired["peer"]
                manager.set_ledger(desired["ledger"], peer and (self._spec["addresses"][peer[0]], peer[1]))

    @property
    def _has_verdict(self) -> bool:
        return bool(self._desired and self._desired["action"] == "exit")

    def _fence(self) -> None:
        attempt = self._attempt
        if not self._fenced_at:
            self._fenced_at = time.time()
            self._folder.note("fenced", reason=self._client.problem)
        if self._stop_grace is None and not attempt.stages.all_succeeded and not attempt.stages.is_ended:
            attempt.fail(causes.LOST_TOUCH, "node_lost")
        attempt.stages.terminate(0)

    def _apply(self, action: str, desired: DesiredState) -> None:
        attempt, run = self._attempt, desired["run"]
        if action == "next_attempt":
            attempt.close()
            self._attempt = self._new_attempt(run["attempt"], run["workers"], run["after_done"], run["attempt_term"])
            if desired["action"] in ("work", "suspend", "dump_stacks") and self._attempt.is_worker:
                self._attempt.fail("its supervisor was killed")  # Its predecessor had joined, and could not note it.
        elif action == "kill":
            if desired["action"] == "work" and attempt.is_worker and not attempt.stages.all_succeeded:
                attempt.fail(causes.LOST_TOUCH, "node_lost")  # The coordinator may hear the others just in time.
            attempt.stages.terminate(0)
        elif action == "terminate" and desired["is_stop"]:
            attempt.stop(desired["grace"], desired["ledger"]["last_save"])
        elif action == "terminate":
            attempt.stages.terminate(desired["grace"])
        elif action in ("suspend", "dump_stacks"):
            attempt.suspend(then_dump_stacks=action == "dump_stacks")
        elif action == "work":
            attempt.advance(desired, self._sharing_key)
        self._drain_notes.update(run["drained"])

    def _report(self) -> NodeReport:
        attempt, stages = self._attempt, self._attempt.stages
        checkpoints = self._checkpoint_manager.report() if self._checkpoint_manager else None
        should_sample = bool(self._desired and self._desired["sample_processes"])
        failover = self._failover
        report: NodeReport = {
            **IDLE_REPORT,
            "attempt": attempt.number,
            "attempt_term": attempt.term,
            "phase": "ended" if stages.is_ended else "waiting" if stages.is_pending else "working",
            "master_port": attempt.master_port,
            "stages_done": stages.stages_done,
            "after_done": stages.after_done,
            "step": stages.step,
            "daemons": {} if stages.all_started else dict(stages.group.daemons),
            "all_started": stages.all_started,
            "all_succeeded": attempt.all_succeeded,
            "failures": attempt.failures,
            "stop_grace": None if self._failed_first else self._stop_grace,
            "survivors": stages.group.teardown.survivors,
            "is_shutting_down": self._is_shutting_down,
            "can_restart": self._may_be_needed and not self._has_verdict and bool(failover or not self._fenced_at),
            "has_evidence": attempt.evidence.is_done,
            "is_suspended": attempt.suspended is not None,
            "stacks": attempt.stacks,
            "liveness": attempt.liveness(should_sample, checkpoints["change_count"] if checkpoints else 0),
            "checkpoints": checkpoints,
            "checkpoint_manager_port": self._checkpoint_manager.port if self._checkpoint_manager else 0,
            "peer_port": self._peer_server.port if self._peer_server else 0,
            "warning": attempt.warning or (checkpoints["problem"] if checkpoints else None),
        }
        return failover.completed(report, self._slots.problem) if failover else report

    def _save(self) -> None:
        self._status.write(
            report={**self._client.report, "liveness": None, "checkpoints": None},  # They change all the time.
            run=self._desired["run"] if self._desired else None,
            link_problem=self._client.problem,
            fenced_at=self._fenced_at,
            last_contact=self._client.last_contact if self._fenced_at else None,
            waiting=self._failover.waiting(self._desired) if self._failover and self._fenced_at else None,
            has_rebooted=bool(self._failover and self._failover.elector.has_rebooted),
            respawned_in=self._respawned_in,
            dropped_lines=self._log.dropped_lines,
            slots=self._slots.slots,
            admission=self._spec["admission"],
            upload=self._checkpoint_manager and self._checkpoint_manager.upload_status(),
        )

    def _exit(self) -> None:
        self._folder.note("supervisor_left")
        is_for_good = self._has_verdict or self._stop_grace is not None or not self._is_shutting_down
        is_notifier = self._node == self._spec["backup_notifier"]
        if self._failover:
            self._failover.elector.is_retiring = True
            is_notifier = self._failover.is_notifier and is_for_good
        self._client.leave()
        self._deadline.release()
        if is_for_good:
            boot_hook.remove(self._folder)
        self._metrics_writer.close()
        if self._log_replicator:
            self._log_replicator.close()
        spec, run = self._spec, self._desired and self._desired["run"]
        if self._checkpoint_manager:
            self._checkpoint_manager.close(has_succeeded=bool(run and run["state"] == "succeeded"))
        if run and self._fenced_at and spec["notify"] and is_notifier and self._stop_grace is None:
            # It takes a fifth of a supervisor's start to import.
            from clusterctl.node.run.coordinator import notifications

            cause = causes.cause("node_lost", run["coordinator"], f"{self._node} lost touch with the coordinator")
            state = self._failover.state_for_notice("lost") if self._failover else "lost"
            lost: CoordinatorStatus = {**run, "state": state, "cause": cause, "alarm": None}
            notifications.notify(self._folder, spec, self._startup["notify_secrets"], "failure", lost).join()
