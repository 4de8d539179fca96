"""All that a supervisor holds for one attempt."""

from __future__ import annotations

import json
import socket
import sys
import time
from typing import TYPE_CHECKING

from clusterctl.node import network
from clusterctl.node.files import write_json
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.diagnosis.node_diagnosis import Diagnosis
from clusterctl.node.run.logs.logfile import Speaker
from clusterctl.node.run.model import causes
from clusterctl.node.run.model.causes import Cause
from clusterctl.node.run.model.spec import Spec, marks_of
from clusterctl.node.run.model.status import DesiredState, Liveness
from clusterctl.node.run.planning import node_plan
from clusterctl.node.run.planning.stages import RANKS
from clusterctl.node.run.supervisor.activity_monitor import ActivityMonitor
from clusterctl.node.run.supervisor.stage_runner import StageRunner
from clusterctl.node.run.workers.environment import job_environment
from clusterctl.node.run.workers.generated_files import furnish
from clusterctl.node.run.workers.worker_group import Setting

if TYPE_CHECKING:
    from clusterctl.node.run.checkpoints.replicate.checkpoint_manager import CheckpointManager


class NodeAttempt:
    def __init__(
        self,
        setting: Setting,
        attempt: int,
        workers: list[str],
        after_done: int | None,
        checkpoint_manager: CheckpointManager | None,
    ) -> None:
        """`setting` has the spec as it was launched."""
        self.attempt = attempt
        self.master_port: int | None = None
        self.failed_at: float | None = None
        spec: Spec = {**setting.spec, "after_done": after_done}
        self._spec, setting = spec, setting._replace(spec=spec)
        self._checkpoint_manager = checkpoint_manager
        self._recoveries = 0
        self._node = spec["plan"]["node"]
        self._own_failures: list[Cause] = []
        self._shortfall: str | None = None  # Kept, since the steps after the ranks have gangs of their own.
        self._port_claim: socket.socket | None = None
        self._saving: tuple[float, str | None] | None = None  # Until when, and the last whole save before.
        self.is_seated = self._node in workers
        try:
            setting = self._take_node_rank(setting, workers)
        except (Refusal, OSError) as error:
            self.fail(problem_of(error))
        self._setting = setting
        self.work = StageRunner(setting, attempt, checkpoint_manager)
        self._listener = ActivityMonitor(marks_of(spec), spec["progress"])
        self._step_listener = ActivityMonitor(marks_of(spec), None)
        setting.recorder.on_output = self._hear
        folders = [setting.spec["plan"]["workdir"], *([spec["checkpoints"]["folder"]] if spec["checkpoints"] else [])]
        self.diagnosis = Diagnosis(self._node, marks_of(spec), folders, spec["signatures"])

    def _take_node_rank(self, setting: Setting, workers: list[str]) -> Setting:
        spec = self._spec
        if self.attempt != spec["first_attempt"]:
            spec = _reseated(spec, workers)
            write_json(setting.folder.attempt_file, {key: spec.get(key) for key in _PER_ATTEMPT})
            furnish(setting.folder, spec)
        plan = spec["plan"]
        if self._node == workers[0]:
            self._port_claim = _claim_master_port(plan["address"])
            self.master_port = self._port_claim.getsockname()[1]
        environment = job_environment(plan) if plan["ranks"] and not plan["container"] else {}
        return setting._replace(spec=spec, environment=environment)

    def _hear(self, speaker: Speaker, data: bytes) -> None:
        # A launcher's chatter is no progress, and a step's is not the ranks'.
        if isinstance(speaker, int) or (speaker is None and self._setting.spec["plan"]["opaque"]):
            self._listener.hear(speaker, data)
            self._tell_checkpoint_manager()
        elif speaker is not None:
            self._step_listener.hear(speaker, data)

    def _tell_checkpoint_manager(self) -> None:
        if self._checkpoint_manager:
            self._checkpoint_manager.note_loss(bool(self._listener.nan.streaks) and self._spec["on_nan"] != "ignore")
            self._checkpoint_manager.note_step(self._listener.latest_step)
            self._checkpoint_manager.note_saved(self._listener.said_saved_at)

    def fail(self, message: str, kind: str = "supervisor") -> None:
        if not self._own_failures:
            self._own_failures.append(causes.cause(kind, self._node, message))

    @property
    def failures(self) -> list[Cause]:
        return self.diagnosis.finding([*self._own_failures, *self.work.worker_group.failures])

    @property
    def all_succeeded(self) -> bool:
        return self.work.all_succeeded and not any(each["kind"] == "nan" for each in self._own_failures)

    @property
    def warning(self) -> str | None:
        nan, policy = self._listener.nan, self._spec["on_nan"]
        if policy == "warn":
            line = nan.first and nan.first[1]
        else:
            line = next((each.first_line for each in nan.streaks.values() if each.kind != "gradient"), nan.aside)
        return f"the loss is NaN: {line}" if line and policy != "ignore" and not self._own_failures else self._shortfall

    def _judge_loss(self, orders: DesiredState | None) -> None:
        nan, worker_group, policy = self._listener.nan, self.work.worker_group, self._spec["on_nan"]
        if orders and orders["run"]["attempt"] == self.attempt and orders["recoveries"] != self._recoveries:
            self._recoveries = orders["recoveries"]
            nan.forgive()
            self._tell_checkpoint_manager()
        # A rank's output has been read to its end by the time that it counts as having succeeded.
        found = (
            nan.first
            if policy == "stop"
            else nan.lasting(worker_group.stage.part == RANKS and worker_group.all_succeeded)
        )
        if found and policy in ("fail", "stop") and not self._own_failures:
            rank = found[0] if isinstance(found[0], int) else None
            words = "is" if policy == "stop" else "stays"
            cause = causes.cause("nan", self._node, f"the loss {words} NaN: {found[1]}", rank)
            # Unless we can put a good checkpoint back, the job would resume from a bad one, and might even exit with 0.
            self._own_failures.append({**cause, "restartable": bool(self._checkpoint_manager)})

    def tend(self, orders: DesiredState | None) -> None:
        self.work.tend()
        self._shortfall = self._shortfall or self.work.worker_group.shortfall
        self._judge_loss(orders)
        if self.failed_at is None and (self._own_failures or self.work.worker_group.failures):
            self.failed_at = time.monotonic()
        if self.is_seated and (self.failed_at is not None or (orders and orders["inquire"])):
            self.diagnosis.inquire([*self._own_failures, *self.work.worker_group.failures])

    def liveness(self, should_look: bool, saves: int) -> Liveness | None:
        if not self.work.is_running:
            return None
        liveness = (self._listener if self.work.worker_group.stage.part == RANKS else self._step_listener).liveness(
            should_look
        )
        liveness["moves"] += saves
        return liveness

    def go_on(self, orders: DesiredState, sharing_key: str) -> None:
        if self._own_failures and self.work.is_untouched:
            return
        if self._port_claim and sys.platform != "linux":
            self._port_claim.close()
        if self.work.is_untouched and self.is_seated:
            self._setting.folder.note("attempt_started", attempt=self.attempt, master_port=orders["master_port"])
        addresses = self._spec["addresses"]
        runtime = {
            "attempt": str(self.attempt),
            "master_port": str(orders["master_port"]),
            "sharing_key": sharing_key,
            "mpi_daemon": orders["daemon"] or "",
            "checkpoint_managers": json.dumps(
                {node: [addresses[node], port] for node, port in orders["checkpoint_managers"].items()}
            ),
        }
        self.work.go_on(orders["stage"], runtime)

    def freeze(self, then_probe: bool) -> None:
        worker_group = self.work.worker_group
        worker_group.expect_losses()
        self.diagnosis.freeze()
        if then_probe:
            self.diagnosis.probe(worker_group.tail_of)

    def stop(self, grace: float, last_save: str | None) -> None:
        """The ranks first get the job's signal and time to save, unless there is to be no grace at all."""
        now, name = time.monotonic(), self._spec["save_signal"]
        if not self._saving and name and grace and self.work.has_running_ranks:
            self._saving = now + self._spec["save_time"], last_save
            self.work.worker_group.expect_losses()
            self.work.worker_group.send(name)
        is_saving = self._saving and now < self._saving[0] and last_save in (None, self._saving[1])
        if not (is_saving and grace and not self.work.worker_group.has_no_ranks_left):
            self.work.halt(grace)

    def close(self) -> None:
        if self._port_claim:
            self._port_claim.close()


_PER_ATTEMPT = ("workers", "world_size", "master_address", "plan")


def _reseated(spec: Spec, workers: list[str]) -> Spec:
    old, compute_nodes = spec["plan"], spec["compute_nodes"]
    if spec["node_template"] and old["node"] in workers:
        plan = node_plan.seated_plan(spec["node_template"], workers, compute_nodes)
    else:
        plan = node_plan.idle_plan(old["node"], old["address"], old["workdir"])
    world_size = sum(compute_nodes[node]["procs"] for node in workers)
    return {
        **spec,
        "workers": workers,
        "world_size": world_size,
        "master_address": compute_nodes[workers[0]]["address"],
        "plan": plan,
    }


def _claim_master_port(address: str) -> socket.socket:
    """Claim the port on every address, as the rendezvous will listen there."""
    claim = network.claim_port("::" if ":" in address else "")
    # Set after binding, this lets the rendezvous share the port while other runs' claims still fail.
    claim.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    return claim
