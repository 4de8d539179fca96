"""One attempt on one node: its stages, its failures and its signs of life."""

from __future__ import annotations

import json
import signal
import socket
import sys
import time

from clusterctl.node import network
from clusterctl.node.deadlines import in_thread
from clusterctl.node.files import write_json
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.diagnosis import root_cause, stacks
from clusterctl.node.run.diagnosis.evidence import EvidenceCollector
from clusterctl.node.run.logs.logfile import Stream
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.causes import Cause, StackGroup
from clusterctl.node.run.model.spec import Spec, marks_of
from clusterctl.node.run.model.status import DesiredState, Liveness
from clusterctl.node.run.planning import node_plan
from clusterctl.node.run.planning.stages import RANKS
from clusterctl.node.run.slots.assignment import assignment_of, devices_of
from clusterctl.node.run.supervisor.activity_monitor import ActivityMonitor
from clusterctl.node.run.supervisor.stage_runner import StageRunner
from clusterctl.node.run.workers.environment import job_environment
from clusterctl.node.run.workers.generated_files import write_generated_files
from clusterctl.node.run.workers.worker_group import Context

_PER_ATTEMPT = ("workers", "world_size", "master_address", "plan")


class NodeAttempt:
    def __init__(self, context: Context, attempt: int, workers: list[str], after_done: int | None, term: int) -> None:
        """`context` has the spec as it was launched."""
        self.number, self.term = attempt, term
        self.succeeded_before_reboot = False
        self.master_port: int | None = None
        self.failed_at: float | None = None
        spec: Spec = {**context.spec, "after_done": after_done}
        self._spec, context = spec, context._replace(spec=spec, attempt=attempt)
        self._checkpoint_manager = context.checkpoint_manager
        self._recoveries = 0
        self._node = spec["plan"]["node"]
        self._own_failure: Cause | None = None  # One that no process has reported.
        self._shortfall: str | None = None  # Kept, since the steps after the ranks have worker groups of their own.
        self._port_claim: socket.socket | None = None
        self._saving: tuple[float, str | None] | None = None  # Until when, and the last whole save before.
        self.is_worker = self._node in workers
        try:
            context = self._prepare(context, workers)
        except (Refusal, OSError) as error:
            self.fail(problem_of(error))
        self._context = context
        self.stages = StageRunner(context)
        self._ranks_monitor = ActivityMonitor(marks_of(spec), spec["progress"])
        self._step_monitor = ActivityMonitor(marks_of(spec), None)
        context.recorder.on_output = self._on_output
        folders = [context.spec["plan"]["workdir"], *([spec["checkpoints"]["folder"]] if spec["checkpoints"] else [])]
        lease = assignment_of(spec["node_template"])
        self.evidence = EvidenceCollector(folders, spec["signatures"], devices_of(lease) if lease else ())
        self.suspended: stacks.Suspended | None = None
        self.stacks: list[StackGroup] | None = None
        self._is_dumping_stacks = False

    def _prepare(self, context: Context, workers: list[str]) -> Context:
        spec = self._spec
        if self.number != spec["first_attempt"]:
            spec = node_plan.with_workers(spec, workers)
            write_json(context.folder.attempt_file, {key: spec.get(key) for key in _PER_ATTEMPT})
            write_generated_files(context.folder, spec)
        plan = spec["plan"]
        if self._node == workers[0]:
            self._port_claim = _claim_master_port(plan["address"])
            self.master_port = self._port_claim.getsockname()[1]
        environment = job_environment(plan) if plan["ranks"] and not plan["container"] else {}
        return context._replace(spec=spec, environment=environment)

    def _on_output(self, stream: Stream, data: bytes) -> None:
        # A launcher's chatter is no progress, and a step's is not the ranks'.
        if isinstance(stream, int) or (stream is None and self._context.spec["plan"]["opaque"]):
            self._ranks_monitor.feed(stream, data)
            self._update_checkpoint_manager()
        elif stream is not None:
            self._step_monitor.feed(stream, data)

    def _update_checkpoint_manager(self) -> None:
        if manager := self._checkpoint_manager:
            manager.note_loss(bool(self._ranks_monitor.nan.streaks) and self._spec["on_nan"] != "ignore")
            manager.note_step(self._ranks_monitor.latest_step)
            manager.note_saved(self._ranks_monitor.printed_saved_at)

    def fail(self, message: str, kind: str = "supervisor") -> None:
        self._own_failure = self._own_failure or causes.cause(kind, self._node, message)

    def note_watchdog_kill(self) -> None:
        group = self.stages.group
        if self.stages.has_begun and not self.stages.all_succeeded:
            group.expects_exits = True
            if group.failure and group.failure["code"] == -signal.SIGKILL:
                group.failure = None
            self.fail(causes.LOST_TOUCH, "node_lost")

    @property
    def _cause(self) -> Cause | None:
        return root_cause.likeliest(filter(None, (self._own_failure, self.stages.group.failure)))

    @property
    def failures(self) -> list[Cause]:
        """At most one: the likeliest on this node, in the light of its evidence."""
        return list(filter(None, [self.evidence.apply_to(self._node, self._cause)]))

    @property
    def all_succeeded(self) -> bool:
        if self.succeeded_before_reboot:
            return True
        return self.stages.all_succeeded and not (self._own_failure and self._own_failure["kind"] == "nan")

    @property
    def warning(self) -> str | None:
        nan, policy = self._ranks_monitor.nan, self._spec["on_nan"]
        if policy == "warn":
            line = nan.first and nan.first[1]
        else:
            line = next((each.first_line for each in nan.streaks.values() if each.kind != "gradient"), nan.harmless_nan)
        return f"the loss is NaN: {line}" if line and policy != "ignore" and not self._own_failure else self._shortfall

    def _check_loss(self, desired: DesiredState | None) -> None:
        nan, group, policy = self._ranks_monitor.nan, self.stages.group, self._spec["on_nan"]
        if desired and desired["run"]["attempt"] == self.number and desired["recoveries"] != self._recoveries:
            self._recoveries = desired["recoveries"]
            nan.reset()
            self._update_checkpoint_manager()
        # A rank's output has been read to its end by the time that it counts as having succeeded.
        found = nan.first if policy == "stop" else nan.persistent(group.stage.part == RANKS and group.all_succeeded)
        if found and policy in ("fail", "stop") and not self._own_failure:
            rank = found[0] if isinstance(found[0], int) else None
            verb = "is" if policy == "stop" else "stays"
            cause = causes.cause("nan", self._node, f"the loss {verb} NaN: {found[1]}", rank)
            # Unless we can put a good checkpoint back, the job would resume from a bad one, and might even exit with 0.
            self._own_failure = {**cause, "restartable": bool(self._checkpoint_manager)}

    def poll(self, desired: DesiredState | None) -> None:
        self.stages.poll()
        self._shortfall = self._shortfall or self.stages.group.shortfall
        self._check_loss(desired)
        if self.failed_at is None and self._cause:
            self.failed_at = time.monotonic()
        if self.is_worker and (self.failed_at is not None or (desired and desired["collect_evidence"])):
            self.evidence.collect(self._cause)

    def liveness(self, should_sample: bool, saves: int) -> Liveness | None:
        if not self.stages.is_running:
            return None
        monitor = self._ranks_monitor if self.stages.group.stage.part == RANKS else self._step_monitor
        liveness = monitor.liveness(should_sample)
        liveness["io_count"] += saves
        return liveness

    def advance(self, desired: DesiredState, sharing_key: str) -> None:
        if self._own_failure and self.stages.is_pending:
            return
        if self._port_claim and sys.platform != "linux":
            self._port_claim.close()
        if self.stages.is_pending and self.is_worker:
            self._context.folder.note("attempt_started", attempt=self.number, master_port=desired["master_port"])
        addresses = self._spec["addresses"]
        managers = {node: [addresses[node], port] for node, port in desired["checkpoint_managers"].items()}
        runtime = {
            "attempt": str(self.number),
            "master_port": str(desired["master_port"]),
            "sharing_key": sharing_key,
            "mpi_daemon": desired["daemon"] or "",
            "checkpoint_managers": json.dumps(managers),
        }
        self.stages.advance(desired["stage"], runtime)

    def suspend(self, then_dump_stacks: bool) -> None:
        self.stages.group.expects_exits = True
        self.suspended = suspended = self.suspended or stacks.suspend(marks_of(self._spec))
        if then_dump_stacks and not self._is_dumping_stacks:
            self._is_dumping_stacks = True
            in_thread(self._dump_stacks, suspended)

    def _dump_stacks(self, suspended: stacks.Suspended) -> None:
        self.stacks = stacks.dump(suspended, self.stages.group.tail_of)

    def stop(self, grace: float, last_save: str | None) -> None:
        """The ranks first get the job's signal and time to save, unless there is to be no grace at all."""
        now, name = time.monotonic(), self._spec["save_signal"]
        if not self._saving and name and grace and self.stages.has_running_ranks:
            self._saving = now + self._spec["save_time"], last_save
            self.stages.group.expects_exits = True
            self.stages.group.send(name)
        is_saving = self._saving and now < self._saving[0] and last_save in (None, self._saving[1])
        if not (is_saving and grace and not self.stages.group.has_no_ranks_left):
            self.stages.terminate(grace)

    def close(self) -> None:
        if self._port_claim:
            self._port_claim.close()


def _claim_master_port(address: str) -> socket.socket:
    """Claim the port on every address, as the rendezvous will listen there."""
    claim = network.claim_port("::" if ":" in address else "")
    # Set after binding, this lets the rendezvous share the port while other runs' claims still fail.
    claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return claim
