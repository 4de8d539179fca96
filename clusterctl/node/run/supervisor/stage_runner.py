"""One node's way through the acts of one attempt, a gang for each."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Mapping

from clusterctl.node.run.planning.stages import RANKS, acts_of
from clusterctl.node.run.record.folder import MPI_DAEMON
from clusterctl.node.run.workers.container_group import ContainerGang
from clusterctl.node.run.workers.worker_group import Gang, Setting

if TYPE_CHECKING:
    from clusterctl.node.run.checkpoints.replicate.checkpoint_manager import Custodian

# For the last look at the checkpoints, which a hung disk must not make endless.
_SETTLE_SECONDS = 10.0


class Performance:
    def __init__(self, setting: Setting, attempt: int, custodian: Custodian | None) -> None:
        self._setting = setting
        self._attempt = attempt
        self._custodian = custodian
        self._acts = acts_of(setting.spec, attempt)
        self._ranks_act = next((at for at, act in enumerate(self._acts) if act.part == RANKS), -1)
        self._is_called_off = False
        self._is_watched = False  # By the custodian.
        self._settle_by = 0.0
        self._number = 0
        self.gang = self._new_gang()

    def _new_gang(self) -> Gang:
        act = self._acts[self._number]
        return (ContainerGang if self._setting.spec["plan"]["container"] and not act.is_ours else Gang)(
            self._setting, act
        )

    @property
    def _is_act_over(self) -> bool:
        is_settling = self._custodian and time.monotonic() < self._settle_by and not self._custodian.is_settled
        return self.gang.is_ended and not self._is_watched and not is_settling

    @property
    def acts_done(self) -> int:
        """An act counts once all that it left is gone. The last is never counted, since none follows."""
        return self._number + (self._is_act_over and self.gang.all_succeeded and not self._is_in_last_act)

    @property
    def after_done(self) -> int | None:
        following = self._acts[self.acts_done]
        return following.number if following.part == "after" else None

    @property
    def _is_in_last_act(self) -> bool:
        return self._number == len(self._acts) - 1

    @property
    def has_begun(self) -> bool:
        return self._number > 0 or self.gang.has_begun

    @property
    def is_untouched(self) -> bool:
        return self._number == 0 and self.gang.is_untouched

    @property
    def step(self) -> str | None:
        is_at_work = self.gang.act.starts and not self.gang.is_untouched and not self.gang.is_ended
        return self.gang.act.name if is_at_work else None

    @property
    def is_running(self) -> bool:
        gang = self.gang
        return bool(gang.act.starts) and gang.has_begun and not gang.all_succeeded and not gang.is_halting

    @property
    def has_running_ranks(self) -> bool:
        gang = self.gang
        return self._number == self._ranks_act and gang.all_started and not gang.all_succeeded and not gang.is_halting

    @property
    def all_started(self) -> bool:
        return (
            self.gang.all_started
            if self._number == self._ranks_act
            else self._number > self._ranks_act and self.has_begun
        )

    @property
    def all_succeeded(self) -> bool:
        return self._is_in_last_act and self.gang.all_succeeded

    @property
    def is_tearing_down(self) -> bool:
        return self.gang.is_halting and not self._is_act_over

    @property
    def is_ended(self) -> bool:
        return self._is_act_over and (self._is_called_off or self._is_in_last_act)

    def halt(self, grace: float) -> None:
        self._is_called_off = True
        self._distrust()
        self.gang.halt(grace)

    def _distrust(self) -> None:
        if self._custodian and self._is_watched:
            self._custodian.distrust()

    def tend(self) -> None:
        self.gang.reap()
        if self.gang.has_lost_a_process:
            self._distrust()
        self.gang.continue_halt()
        if self._custodian and self._is_watched and self.gang.is_ended:
            self._is_watched, self._settle_by = False, time.monotonic() + _SETTLE_SECONDS
            self._custodian.end(self.gang.has_ended_cleanly)

    def go_on(self, allowed_act: int, runtime: Mapping[str, str]) -> None:
        if self._is_called_off:
            return
        if self._number < self.acts_done <= allowed_act:
            self._number += 1
            self.gang = self._new_gang()
        awaits_mpirun = any(MPI_DAEMON in start["argv"] for start in self.gang.act.starts) and not runtime["mpi_daemon"]
        if self.gang.is_untouched and not awaits_mpirun:
            spec = self._setting.spec
            if self._custodian and self._number == self._ranks_act and spec["plan"]["ranks"]:
                self._is_watched = True
                seat, ranks = (
                    spec["workers"].index(spec["plan"]["node"]),
                    (len(spec["plan"]["ranks"]), spec["world_size"]),
                )
                self._custodian.begin(self._attempt, seat, len(spec["workers"]), ranks)
            self.gang.start(self._attempt, runtime)
        if self.gang.is_done:
            self.gang.halt(self._setting.spec["stop_grace"])
