"""How a run stands: what supervisors and the coordinator tell each other, and `status.json` on each node."""

from __future__ import annotations

from typing import Any, TypedDict

from clusterctl.node.run.model.causes import Cause, StackGroup
from clusterctl.node.run.model.checkpoints import CheckpointReport, Ledger, UploadStatus
from clusterctl.node.run.model.spec import Admission, PastAttempt

# The one reason for a drain that a node's return undoes.
WENT_ON_WITHOUT = "it stopped answering or was not fit to return, and the run went on without it"


class Waiting(TypedDict):
    nodes: dict[str, str]  # With what is wrong with each.
    until: float


class QueuePosition(TypedDict):
    """In the status of a node on which the run waits."""

    has_joined: bool
    obstacle: str | None
    lacks_secrets: bool  # It has rebooted, and no other node has given them to it yet.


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
    checkpoint_holders: list[list[str]]  # For each part of the last that was safe, the nodes that have it.
    waiting: Waiting | None  # It has too few nodes for its next attempt.
    ports: dict[str, int]  # Of each member's peer server.
    coordinator: str
    term: int  # It grows with each election.
    attempt_term: int  # In which the attempt was begun. One that never started may have its number used again.
    voters: list[list[str]]  # As in quorum.py.
    lost: dict[str, str]  # Nodes that must pass the launch's checks again, each with a mark of that loss.
    decision: int  # Within the term, it grows with each change that a successor must know of.
    verdict: str | None  # It is the state, once half of the voters have it.
    has_failed: bool  # `cause` is this attempt's.
    longest_pause: float
    furthest_step: int | None  # Of the earlier attempts.
    attempts_without_progress: int
    serial: int  # It grows with each change, so that the newest copy can be told.


def order_of(run: CoordinatorStatus | None) -> list[int]:
    """Of one launch's statuses, the greatest is the newest."""
    return [run["ended"] is not None, run["term"], run["serial"]] if run else []


class Ballot(TypedDict):
    """What a node must not forget in a reboot. It is on the disk before anyone is told of it."""

    term: int
    voted_for: str | None
    coordinator: list[Any] | None  # Of that term: its node and its port.
    run: CoordinatorStatus | None


class ElectionResult(TypedDict):
    """What an elected coordinator starts from."""

    term: int
    run: CoordinatorStatus
    fence_seconds: float  # For so long, ranks of an earlier term may be alive on nodes that do not answer.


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
    attempt_term: int
    term: int  # Of the coordinator that it answers to.
    synced: list[int]  # The term and the decision of the status on its disk.
    unfit: str | None  # What keeps it from the next attempt.
    is_checking: bool
    checked_for: str | None  # The mark of the loss after which it last passed the launch's checks.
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
    "attempt_term": 1, "term": 1, "synced": [], "unfit": None, "is_checking": False, "checked_for": None,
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
    waiting: Waiting | None  # For the nodes without which it can elect no coordinator.
    has_rebooted: bool  # With no word from a coordinator since.
    respawned_in: int | None  # The attempt in which it replaced a supervisor that was killed.
    dropped_lines: int
    slots: list[int]
    admission: Admission | None
    queue: QueuePosition | None
    upload: UploadStatus | None
