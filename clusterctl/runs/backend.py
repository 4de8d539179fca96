"""The one seam between the two ways of running a job: runs/ssh/ and runs/slurm/. The inventory chooses.

Each has a module for each protocol here. There are two so that a command that only looks at runs need not import the
planner.
"""

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from clusterctl.errors import NodeError
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Inventory, Node
from clusterctl.node.run.record.drains import Note
from clusterctl.runs.status.view import RunStatus

if TYPE_CHECKING:
    from clusterctl.runs.job.model import Job
    from clusterctl.runs.launch.options import DryRun, LaunchOptions, PreparedRun, RestartOptions, Say, StartContext

Errors = dict[str, NodeError]


class Backend(Protocol):
    CAN_KEEP_AGENTS: bool  # Whether an agent that has only read runs and logs may serve a later operation.

    async def list_runs(
        self, fleet: Fleet, silent: Mapping[str, NodeError] | None = None
    ) -> tuple[list[RunStatus], Errors]:
        """The runs, oldest first, and the nodes that did not answer. Those known to be `silent` are not waited for."""

    async def refresh(self, fleet: Fleet, run: RunStatus) -> RunStatus: ...

    def changes(self, fleet: Fleet, run: RunStatus) -> AsyncGenerator[RunStatus, None]:
        """The run after each change, and every few seconds anyway. Lost connections are dialled again."""

    async def stop_run(self, fleet: Fleet, run: RunStatus, grace: float | None, force: bool) -> Errors:
        """Gives the nodes where something of it may be left."""

    async def release(self, fleet: Fleet, run: RunStatus) -> Errors:
        """Gives back what a run that has ended still holds."""

    def record_holders(self, fleet: Fleet, run: RunStatus) -> list[Node]:
        """The nodes that answer and have its record."""

    async def drain(self, fleet: Fleet, names: Sequence[str], reason: str | None) -> tuple[dict[str, Note], Errors]:
        """With no reason, it undrains them. Gives the notes on all nodes."""


class Starter(Protocol):
    async def dry_run(self, fleet: Fleet, job: "Job", limit: str | None, say: "Say") -> "DryRun": ...

    async def prepare_launch(
        self, fleet: Fleet, job: "Job", options: "LaunchOptions", context: "StartContext"
    ) -> "PreparedRun": ...

    async def prepare_restart(
        self, fleet: Fleet, run: RunStatus, options: "RestartOptions", context: "StartContext"
    ) -> "PreparedRun": ...


def backend_for(inventory: Inventory) -> Backend:
    if inventory.slurm is None:
        from clusterctl.runs.ssh import backend as ssh

        return ssh
    from clusterctl.runs.slurm import backend as slurm

    return slurm


def starter_for(inventory: Inventory) -> Starter:
    if inventory.slurm is None:
        from clusterctl.runs.ssh import starter as ssh

        return ssh
    from clusterctl.runs.slurm import submit as slurm

    return slurm
