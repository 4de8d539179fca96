"""A run as it was launched: `spec.json` on each of its nodes."""

from __future__ import annotations

from typing import Any, TypedDict

from clusterctl.node.run.model.checkpoints import Settings
from clusterctl.node.run.model.plan import NodePlan, NodeTemplate

# Of a run's record. record/migration.py reads the earlier ones.
FORMAT = 2


class QueueSettings(TypedDict):
    """In the spec of a run that was queued. Until it is admitted, `compute_nodes` are all that it could use."""

    spares: int
    has_head: bool  # Otherwise its first worker is to coordinate it.


class Admission(TypedDict):
    workers: list[str]
    spares: list[str]
    coordinator: str


class Signature(TypedDict):
    name: str
    source: str  # output, clean_exit or kernel
    pattern: str
    role: str
    restartable: bool
    faults_node: bool
    fix: str


class Notify(TypedDict):
    webhook: str | None
    webhook_env: str | None  # The name of the secret that holds the URL.
    command: list[str]
    events: list[str]


class Member(TypedDict):
    address: str
    interface: str
    procs: int


class Changes(TypedDict, total=False):
    changed: dict[str, list[Any]]  # Each variable that the restart after it changed, with its value in both.


class PastAttempt(Changes):
    """`workers` is null if the next attempt had the same."""

    attempt: int
    workers: list[str] | None
    kind: str
    node: str | None
    message: str


class _Installed(TypedDict, total=False):
    former_checkpoints: Settings | None  # The node adds those of the launch before.


class Spec(_Installed):
    format: int
    id: str
    job: str
    created: float
    launched: float  # Later than `created` after a `restart`.
    launcher: str
    world_size: int
    workers: list[str]
    members: list[str]
    former_members: list[str]  # Of earlier launches. They may still have its record.
    coordinator: str
    coordinator_address: str
    master_address: str
    check_world_size: bool
    secrets: list[str]
    owns_workdir: bool
    failure_timeout: float
    stop_grace: float
    isolation_limit: float  # The longest that any rank outlives the coordinator's contact with an unfinished worker.
    log_size: int
    first_attempt: int  # More than 1 after a `restart`.
    after_done: int | None  # Set if the ranks have finished before: how many steps after them have too.
    history: list[PastAttempt]
    restarts: int
    has_failover: bool  # Its nodes can elect another coordinator, and rejoin after a reboot.
    wait_for_nodes: float
    sizes: list[int]  # The numbers of workers that the job can run on.
    compute_nodes: dict[str, Member]  # The workers and the spares.
    addresses: dict[str, str]  # Every member's.
    backup_notifier: str | None  # The member that gives notice if the coordinator is lost.
    stall_timeout: float | None
    progress: str | None
    on_nan: str
    save_signal: str | None
    save_time: float
    signatures: list[Signature]
    notify: Notify | None
    checkpoints: Settings | None
    queue: QueueSettings | None
    admission: Admission | None
    node_template: NodeTemplate | None
    plan: NodePlan


def marks_of(spec: Spec) -> dict[str, str]:
    """The variables that every process of the run has on this node."""
    return {"CLUSTERCTL_RUN": spec["id"], "CLUSTERCTL_NODE": spec["plan"]["node"]}
