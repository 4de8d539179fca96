"""A run's folder on one node. docs/formats.md describes the files; keys are only ever added."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Dict, TypedDict, Union

from clusterctl.node.files import read_json
from clusterctl.node.run.model.causes import Cause as Cause
from clusterctl.node.run.workers.containers import ContainerPlan
from clusterctl.node.statedir import state_dir

if TYPE_CHECKING:
    from clusterctl.node.run.checkpoints.ledger import CheckpointNodeReport, Ledger
    from clusterctl.node.run.checkpoints.settings import Settings
    from clusterctl.node.run.coordinator.notifications import Notify
    from clusterctl.node.run.diagnosis.signature_match import Signature
    from clusterctl.node.run.model.causes import StackGroup
    from clusterctl.node.run.queue.admission import Admission, Queueing, QueuePosition
    from clusterctl.node.run.slots.assignment import Allotment

FORMAT = 1

# A value that is known only once the attempt starts stands as {"runtime": NAME}.
Word = Union[str, Dict[str, str]]
MASTER_PORT: Word = {"runtime": "master_port"}
ATTEMPT: Word = {"runtime": "attempt"}
RANK_SHIM: Word = {"runtime": "rank_shim"}
MPI_DAEMON: Word = {"runtime": "mpi_daemon"}
CHECKPOINT_MANAGERS: Word = {"runtime": "checkpoint_managers"}
SHARING_KEY: Word = {"runtime": "sharing_key"}


def role(name: str) -> Word:
    """Stands for the words that start this module of the run's own node code."""
    return {"role": name}


def role_named_by(word: Word) -> str | None:
    return None if isinstance(word, str) else "shim" if word == RANK_SHIM else word.get("role")


class Start(TypedDict):
    """One process that the supervisor starts: a rank, or with no rank a launcher that starts the ranks."""

    rank: int | None
    argv: list[Word]
    env: dict[str, Word]


class Activation(TypedDict):
    venv: str | None
    conda: str | None
    source: list[str]


class Step(TypedDict):
    """`command` is empty on a node that sits it out. `where`, and whether `share` is null, are the same on all."""

    name: str
    command: list[str]
    where: str
    chdir: str | None
    creates: str | None
    share: list[str] | None
    collect: list[str] | None  # Of the first upload: the outputs, which are made whole before it.


class NodePlan(TypedDict):
    node: str
    address: str
    ranks: list[int]
    workdir: str
    python: str
    command: list[str]
    env: dict[str, Word]
    defaults: list[str]  # Those of `env` that a set-up script or an image may choose otherwise.
    prepend: dict[str, list[str]]
    activation: Activation | None
    container: ContainerPlan | None
    files: dict[str, str]
    tools: dict[str, str]  # Programs that are put on PATH, and the role that each one starts.
    before: list[Step]
    starts: list[Start]
    opaque: bool  # The one process here starts the ranks in its own way.
    after: list[Step]
    outputs: list[str]


class Program(TypedDict):
    """The part of a job that may depend on the layout, as it is for the layouts with the values in `assumes`."""

    assumes: dict[str, Any]
    command: list[str]
    launcher_args: list[str]
    env: dict[str, str]
    prepend: dict[str, list[str]]
    source: list[str]
    files: dict[str, str]
    before: list[Step]
    after: list[Step]
    outputs: list[str]
    outputs_where: str
    uploads_outputs: bool


class NodeTemplate(TypedDict):
    """All that a node needs to make its plan for any line-up."""

    run_id: str
    node: str
    launcher: str
    slurm_variables: bool
    accelerator: str
    workdir: str
    python: str
    venv: str | None
    conda: str | None
    container: ContainerPlan | None
    default_env: dict[str, str]
    network_env: dict[str, str]
    secrets: list[str]
    programs: list[Program]
    lease: Allotment | None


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


class Spec(TypedDict):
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
    queue: Queueing | None
    admission: Admission | None
    node_template: NodeTemplate | None
    plan: NodePlan


def marks_of(spec: Spec) -> dict[str, str]:
    """The variables that every process of the run has on this node."""
    return {"CLUSTERCTL_RUN": spec["id"], "CLUSTERCTL_NODE": spec["plan"]["node"]}


class CoordinatorStatus(TypedDict):
    """The coordinator's view of the whole run, which every supervisor keeps a copy of."""

    state: str
    attempt: int
    started: float | None
    ended: float | None
    ranks_end_in: float  # How long after `ended` a silent node may still have ranks.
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
    serial: int  # It grows with each change, so that the newest copy can be told.


class Liveness(TypedDict):
    """The counts only matter in that they change."""

    beats: int
    stirs: int
    moves: int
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
    is_retiring: bool
    can_restart: bool  # It may yet be asked to run another attempt.
    has_evidence: bool
    is_frozen: bool
    stacks: list[StackGroup] | None
    liveness: Liveness | None  # While its ranks or a step run.
    holding: CheckpointNodeReport | None
    checkpoint_manager_port: int
    warning: str | None


class DesiredState(TypedDict):
    """`action` is wait, work, freeze, probe, halt or leave. They say how things should be, so none needs a replay."""

    action: str
    stage: int
    master_port: int | None
    daemon: str | None
    grace: float
    is_stop: bool
    listen: bool  # Look whether the processes are busy.
    recoveries: int  # It grows when one node's loss is finite while another's latest is NaN.
    inquire: bool  # Look for evidence.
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
    revived_in: int | None  # The attempt in which it replaced a supervisor that was killed.
    dropped_lines: int
    slots: list[int]
    admission: Admission | None
    queue: QueuePosition | None


def runs_folder() -> Path:
    return state_dir() / "runs"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.spec_file = path / "spec.json"
        self.attempt_file = path / "attempt.json"
        self.origin_file = path / "origin.json"
        self.status_file = path / "status.json"
        self.stop_file = path / "stop"
        self.stopped_file = path / "stopped.json"
        self.successors_file = path / "successors.json"
        self.swept_file = path / "swept"
        self.reserve_file = path / "reserve"
        self.code_file = path / "node.pyz"
        self.rank_socket = path / "ranks.sock"
        self.tools = path / "bin"
        self.logs = path / "logs"

    @classmethod
    def of(cls, run_id: str) -> RunFolder:
        """Readers may give the path of a copy in place of an id."""
        return CopiedFolder(Path(run_id)) if os.path.isabs(run_id) else cls(runs_folder() / run_id)

    def launched_spec(self) -> Spec:
        spec: Spec = json.loads(self.spec_file.read_bytes())
        return spec

    def spec(self) -> Spec:
        """With the workers and the plan of the latest attempt."""
        spec = self.launched_spec()
        spec.update(read_json(self.attempt_file) or {})  # type: ignore[typeddict-item]
        return spec

    def requested_grace(self, default: float) -> float | None:
        """None unless a stop was asked for. An empty file is a request too, since a full disk allows no more."""
        if not self.stop_file.exists():
            return None
        grace = (read_json(self.stop_file) or {}).get("grace")
        return default if grace is None else float(grace)

    def note(self, event: str, **details: Any) -> None:
        line = json.dumps({"time": time.time(), "event": event, **details})
        # A full disk must not end a run.
        with contextlib.suppress(OSError), open(self.path / "events.jsonl", "a") as file:
            file.write(line + "\n")

    def hold(self, role: str) -> int:
        """Be known as this role's living process. The kernel lets go of the lock however the process ends."""
        lock = os.open(self.path / f"{role}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        self.sign(lock)
        fcntl.flock(lock, fcntl.LOCK_EX)
        # systemd-tmpfiles leaves a locked folder alone, which matters under /var/tmp.
        fcntl.flock(os.open(self.path, os.O_RDONLY), fcntl.LOCK_SH)
        return lock

    @staticmethod
    def sign(lock: int) -> None:
        os.pwrite(lock, b"%-10d\n" % os.getpid(), 0)

    def is_alive(self, role: str) -> bool:
        try:
            with open(self.path / f"{role}.lock", "rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def is_working(self) -> bool:
        """A supervisor whose ranks have all ended may live on, waiting for the verdict."""
        report = (read_json(self.status_file) or {}).get("report", {})
        return self.is_alive("supervisor") and (report.get("phase") != "ended" or report.get("can_restart", False))

    def living_daemons(self) -> set[int]:
        """While a lock is held, the id in it cannot have passed to another process."""
        roles = filter(self.is_alive, ("supervisor", "coordinator"))
        return {int((self.path / f"{role}.lock").read_text()) for role in roles}


class CopiedFolder(RunFolder):
    """Away from its node, where no lock can tell who is alive. Whoever keeps the copy fresh writes that down."""

    ALIVE = "alive.json"

    def is_alive(self, role: str) -> bool:
        return role in (read_json(self.path / self.ALIVE) or ())
