"""Runs the stages of one attempt on one node, in order, with a WorkerGroup for each."""

from __future__ import annotations

import time
from typing import Mapping

from clusterctl.node.run.model.plan import MPI_DAEMON
from clusterctl.node.run.planning.stages import RANKS, stages_of
from clusterctl.node.run.workers.container_group import ContainerWorkerGroup
from clusterctl.node.run.workers.worker_group import Context, WorkerGroup

# For the last look at the checkpoints, which a hung disk must not make endless.
_SETTLE_SECONDS = 10.0


class StageRunner:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._checkpoint_manager = context.checkpoint_manager
        self._stages = stages_of(context.spec, context.attempt)
        self._ranks_stage = next((at for at, stage in enumerate(self._stages) if stage.part == RANKS), -1)
        self._is_cancelled = False
        self._is_watched = False  # By the checkpoint manager.
        self._settle_by = 0.0
        self._number = 0
        self.group = self._new_group()

    def _new_group(self) -> WorkerGroup:
        stage = self._stages[self._number]
        is_in_container = self._context.spec["plan"]["container"] and not stage.is_ours
        return (ContainerWorkerGroup if is_in_container else WorkerGroup)(self._context, stage)

    @property
    def _is_stage_over(self) -> bool:
        manager = self._checkpoint_manager
        is_settling = manager and time.monotonic() < self._settle_by and not manager.is_settled
        return self.group.is_ended and not self._is_watched and not is_settling

    @property
    def stages_done(self) -> int:
        """A stage counts once all that it left is gone. The last is never counted, since none follows."""
        return self._number + (self._is_stage_over and self.group.all_succeeded and not self._is_in_last_stage)

    @property
    def after_done(self) -> int | None:
        following = self._stages[self.stages_done]
        return following.number if following.part == "after" else None

    @property
    def _is_in_last_stage(self) -> bool:
        return self._number == len(self._stages) - 1

    @property
    def has_begun(self) -> bool:
        return self._number > 0 or self.group.has_begun

    @property
    def is_pending(self) -> bool:
        return self._number == 0 and self.group.is_pending

    @property
    def step(self) -> str | None:
        group = self.group
        return group.stage.name if group.stage.starts and not group.is_pending and not group.is_ended else None

    @property
    def is_running(self) -> bool:
        group = self.group
        return bool(group.stage.starts) and group.has_begun and not group.all_succeeded and not group.is_terminating

    @property
    def has_running_ranks(self) -> bool:
        return self._number == self._ranks_stage and self.group.all_started and self.is_running

    @property
    def all_started(self) -> bool:
        if self._number == self._ranks_stage:
            return self.group.all_started
        return self._number > self._ranks_stage and self.has_begun

    @property
    def all_succeeded(self) -> bool:
        return self._is_in_last_stage and self.group.all_succeeded

    @property
    def is_tearing_down(self) -> bool:
        return self.group.is_terminating and not self._is_stage_over

    @property
    def is_ended(self) -> bool:
        return self._is_stage_over and (self._is_cancelled or self._is_in_last_stage)

    def terminate(self, grace: float) -> None:
        self._is_cancelled = True
        self._distrust_checkpoints()
        self.group.terminate(grace)

    def _distrust_checkpoints(self) -> None:
        if self._checkpoint_manager and self._is_watched:
            self._checkpoint_manager.note_failure()

    def poll(self) -> None:
        self.group.reap()
        if self.group.has_failed_exit:
            self._distrust_checkpoints()
        self.group.continue_termination()
        if self._checkpoint_manager and self._is_watched and self.group.is_ended:
            self._is_watched, self._settle_by = False, time.monotonic() + _SETTLE_SECONDS
            self._checkpoint_manager.end(self.group.has_ended_cleanly)

    def advance(self, allowed_stage: int, runtime: Mapping[str, str]) -> None:
        if self._is_cancelled:
            return
        if self._number < self.stages_done <= allowed_stage:
            self._number += 1
            self.group = self._new_group()
        needs_mpi_daemon = any(MPI_DAEMON in start["argv"] for start in self.group.stage.starts)
        if self.group.is_pending and (runtime["mpi_daemon"] or not needs_mpi_daemon):
            spec = self._context.spec
            workers, plan = spec["workers"], spec["plan"]
            if self._checkpoint_manager and self._number == self._ranks_stage and plan["ranks"]:
                self._is_watched = True
                ranks = len(plan["ranks"]), spec["world_size"]
                self._checkpoint_manager.begin(self._context.attempt, workers.index(plan["node"]), len(workers), ranks)
            self.group.start(runtime)
        if self.group.is_done:
            self.group.terminate(self._context.spec["stop_grace"])
