"""One node's way through the stages of one attempt, a worker group for each."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Mapping

from clusterctl.node.run.model.plan import MPI_DAEMON
from clusterctl.node.run.planning.stages import RANKS, stages_of
from clusterctl.node.run.workers.container_group import ContainerWorkerGroup
from clusterctl.node.run.workers.worker_group import Setting, WorkerGroup

if TYPE_CHECKING:
    from clusterctl.node.run.checkpoints.replicate.checkpoint_manager import CheckpointManager

# For the last look at the checkpoints, which a hung disk must not make endless.
_SETTLE_SECONDS = 10.0


class StageRunner:
    def __init__(self, setting: Setting, attempt: int, checkpoint_manager: CheckpointManager | None) -> None:
        self._setting = setting
        self._attempt = attempt
        self._checkpoint_manager = checkpoint_manager
        self._stages = stages_of(setting.spec, attempt)
        self._ranks_stage = next((at for at, stage in enumerate(self._stages) if stage.part == RANKS), -1)
        self._is_called_off = False
        self._is_watched = False  # By the checkpoint manager.
        self._settle_by = 0.0
        self._number = 0
        self.worker_group = self._new_worker_group()

    def _new_worker_group(self) -> WorkerGroup:
        stage = self._stages[self._number]
        return (ContainerWorkerGroup if self._setting.spec["plan"]["container"] and not stage.is_ours else WorkerGroup)(
            self._setting, stage
        )

    @property
    def _is_stage_over(self) -> bool:
        is_settling = (
            self._checkpoint_manager and time.monotonic() < self._settle_by and not self._checkpoint_manager.is_settled
        )
        return self.worker_group.is_ended and not self._is_watched and not is_settling

    @property
    def stages_done(self) -> int:
        """A stage counts once all that it left is gone. The last is never counted, since none follows."""
        return self._number + (self._is_stage_over and self.worker_group.all_succeeded and not self._is_in_last_stage)

    @property
    def after_done(self) -> int | None:
        following = self._stages[self.stages_done]
        return following.number if following.part == "after" else None

    @property
    def _is_in_last_stage(self) -> bool:
        return self._number == len(self._stages) - 1

    @property
    def has_begun(self) -> bool:
        return self._number > 0 or self.worker_group.has_begun

    @property
    def is_untouched(self) -> bool:
        return self._number == 0 and self.worker_group.is_untouched

    @property
    def step(self) -> str | None:
        is_at_work = (
            self.worker_group.stage.starts and not self.worker_group.is_untouched and not self.worker_group.is_ended
        )
        return self.worker_group.stage.name if is_at_work else None

    @property
    def is_running(self) -> bool:
        worker_group = self.worker_group
        return (
            bool(worker_group.stage.starts)
            and worker_group.has_begun
            and not worker_group.all_succeeded
            and not worker_group.is_halting
        )

    @property
    def has_running_ranks(self) -> bool:
        worker_group = self.worker_group
        return (
            self._number == self._ranks_stage
            and worker_group.all_started
            and not worker_group.all_succeeded
            and not worker_group.is_halting
        )

    @property
    def all_started(self) -> bool:
        return (
            self.worker_group.all_started
            if self._number == self._ranks_stage
            else self._number > self._ranks_stage and self.has_begun
        )

    @property
    def all_succeeded(self) -> bool:
        return self._is_in_last_stage and self.worker_group.all_succeeded

    @property
    def is_tearing_down(self) -> bool:
        return self.worker_group.is_halting and not self._is_stage_over

    @property
    def is_ended(self) -> bool:
        return self._is_stage_over and (self._is_called_off or self._is_in_last_stage)

    def halt(self, grace: float) -> None:
        self._is_called_off = True
        self._distrust()
        self.worker_group.halt(grace)

    def _distrust(self) -> None:
        if self._checkpoint_manager and self._is_watched:
            self._checkpoint_manager.distrust()

    def tend(self) -> None:
        self.worker_group.reap()
        if self.worker_group.has_lost_a_process:
            self._distrust()
        self.worker_group.continue_halt()
        if self._checkpoint_manager and self._is_watched and self.worker_group.is_ended:
            self._is_watched, self._settle_by = False, time.monotonic() + _SETTLE_SECONDS
            self._checkpoint_manager.end(self.worker_group.has_ended_cleanly)

    def go_on(self, allowed_stage: int, runtime: Mapping[str, str]) -> None:
        if self._is_called_off:
            return
        if self._number < self.stages_done <= allowed_stage:
            self._number += 1
            self.worker_group = self._new_worker_group()
        awaits_mpirun = (
            any(MPI_DAEMON in start["argv"] for start in self.worker_group.stage.starts) and not runtime["mpi_daemon"]
        )
        if self.worker_group.is_untouched and not awaits_mpirun:
            spec = self._setting.spec
            if self._checkpoint_manager and self._number == self._ranks_stage and spec["plan"]["ranks"]:
                self._is_watched = True
                node_rank, ranks = (
                    spec["workers"].index(spec["plan"]["node"]),
                    (len(spec["plan"]["ranks"]), spec["world_size"]),
                )
                self._checkpoint_manager.begin(self._attempt, node_rank, len(spec["workers"]), ranks)
            self.worker_group.start(self._attempt, runtime)
        if self.worker_group.is_done:
            self.worker_group.halt(self._setting.spec["stop_grace"])
