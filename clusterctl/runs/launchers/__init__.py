"""A launcher says which processes to start on one node. Each is a module with `NEEDS` and `starts`."""

from typing import Protocol

from clusterctl.node.run.record import Start
from clusterctl.runs.launchers import deepspeed, direct, torchrun
from clusterctl.runs.launchers.seat import Seat


class Launcher(Protocol):
    NEEDS: tuple[str, ...]  # Modules that the job's Python must have.

    def starts(self, seat: Seat) -> list[Start]: ...


LAUNCHERS: dict[str, Launcher] = {"torchrun": torchrun, "deepspeed": deepspeed, "direct": direct}
