"""How a run stands: what supervisors and the coordinator tell each other, and `status.json` on each node."""

from __future__ import annotations

from typing import TypedDict

from clusterctl.node.run.model.causes import Cause, StackGroup
from clusterctl.node.run.model.checkpoints import CheckpointReport, Ledger
from clusterctl.node.run.model.spec import Admission, PastAttempt


class QueuePosition(TypedDict):
    """In the status of a node on which the run waits."""

    has_joined: bool
    obstacle: str | None


class CoordinatorStatus(TypedDict):
    """The coordinator's view of the whole run, which every supervisor keeps a copy of."""

    state: str
    attempt: int
    started: float | None
    ended: float | None
    ranks_end_in: float | None  # How long after `ended` a silent node may still have ranks. Format 1 did not say.
    cause: Cause | None
    silent: list[str]
    workers: list[str]
    world_size: int
    alarm: str | None
    after_done: int | None  # Once all ranks have finished: how many steps after them have too.
    history: list[PastAttempt]
    not_restarted: str | None  # The reason.
    drained: dict[str, str]
    checkpoint: str | None
    safe_checkpoint: str | None  # The newest that would outlive any one node.
    ports: dict[str, int]  # Of each member's peer server.
    serial: int  # It grows with each change, so that the newest copy can be told.


class Liveness(TypedDict):
    """The counts only matter in that they change."""

    progress_count: int
    activity_count: int
    io_count: int
    finite_losses: int
    is_nan: bool
    is_stopped: bool
    step: int | None


class NodeReport(TypedDict):
    """What a supervisor knows of its own node. `phase` is waiting, working or ended."""

    attempt: int
    phase: str
    master_port: int | None
    stages_done: int
    after_done: int | None
    step: str | None  # The name of the one that is under way.
    daemons: dict[str, str]  # Until the ranks have started: what mpirun wants run, by node.
    all_started: bool
    all_succeeded: bool
    failures: list[Cause]
    stop_grace: float | None
    survivors: list[int]
    is_shutting_down: bool
    can_restart: bool  # It may yet be asked to run another attempt.
    has_evidence: bool
    is_suspended: bool
    stacks: list[StackGroup] | None
    liveness: Liveness | None  # While its ranks or a step run.
    checkpoints: CheckpointReport | None
    checkpoint_manager_port: int
    peer_port: int
    warning: str | None


# Of a node on which nothing has been started.
IDLE_REPORT: NodeReport = {
    "attempt": 1, "phase": "waiting", "master_port": None, "stages_done": 0, "after_done": None, "step": None,
    "daemons": {}, "all_started": False, "all_succeeded": False, "failures": [], "stop_grace": None, "survivors": [],
    "is_shutting_down": False, "can_restart": False, "has_evidence": False, "is_suspended": False, "stacks": None,
    "liveness": None, "checkpoints": None, "checkpoint_manager_port": 0, "peer_port": 0, "warning": None,
}  # fmt: skip


class DesiredState(TypedDict):
    """`action` is wait, work, suspend, dump_stacks, terminate or exit. It is a state, so none needs a replay."""

    action: str
    stage: int
    master_port: int | None
    daemon: str | None
    grace: float
    is_stop: bool
    sample_processes: bool  # Look whether the processes are busy.
    recoveries: int  # It grows when one node's loss is finite while another's latest is NaN.
    collect_evidence: bool  # Look for evidence.
    ledger: Ledger
    peer: tuple[str, int] | None  # The node that takes this one's checkpoints, and its port.
    checkpoint_managers: dict[str, int]
    run: CoordinatorStatus


class NodeStatus(TypedDict):
    format: int
    report: NodeReport
    run: CoordinatorStatus | None
    link_problem: str | None
    fenced_at: float | None
    last_contact: float | None  # With the coordinator, once it has given up.
    respawned_in: int | None  # The attempt in which it replaced a supervisor that was killed.
    dropped_lines: int
    slots: list[int]
    admission: Admission | None
    queue: QueuePosition | None
