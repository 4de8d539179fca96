"""What one node runs in an attempt, and the template from which it makes that plan for each attempt."""

from __future__ import annotations

from typing import Any, Dict, TypedDict, Union

# A value that is known only once the attempt starts stands as {"runtime": NAME}.
Argument = Union[str, Dict[str, str]]
MASTER_PORT: Argument = {"runtime": "master_port"}
ATTEMPT: Argument = {"runtime": "attempt"}
RANK_SHIM: Argument = {"runtime": "rank_shim"}
MPI_DAEMON: Argument = {"runtime": "mpi_daemon"}
CHECKPOINT_MANAGERS: Argument = {"runtime": "checkpoint_managers"}
SHARING_KEY: Argument = {"runtime": "sharing_key"}


def role(name: str) -> Argument:
    """Stands for the words that start this module of the run's own node code."""
    return {"role": name}


def role_named_by(word: Argument) -> str | None:
    return None if isinstance(word, str) else "shim" if word == RANK_SHIM else word.get("role")


class Mount(TypedDict):
    source: str
    target: str
    read_only: bool


class ContainerPlan(TypedDict):
    """`workdir` is where the node's working directory is seen inside. `lacks` is a problem and its fix, or empty."""

    program: str
    image: str
    labels: list[str]
    options: list[str]
    mounts: list[Mount]
    workdir: Mount
    folders: list[str]  # Those of the mounts that are ours to make.
    keep_entrypoint: bool
    lacks: list[str]


class Claim(TypedDict):
    """What a run wants of one node: `count` of these slots."""

    among: list[int]
    count: int


class SlotAssignment(TypedDict):
    claim: Claim
    slots: list[int]  # Until they are leased, the first that it could get.
    lock_file: str | None  # Once they are.
    devices: list[str]  # By slot. Empty where slots only count processes.
    variable: str | None  # The one that hides other devices, unless the user or an engine sees to that.
    engine_options: dict[str, list[str]]  # For each device, what a container needs to be given that one.


class ProcessSpec(TypedDict):
    """One process that the supervisor starts: a rank, or with no rank a launcher that starts the ranks."""

    rank: int | None
    argv: list[Argument]
    env: dict[str, Argument]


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
    env: dict[str, Argument]
    defaults: list[str]  # Those of `env` that a set-up script or an image may choose otherwise.
    prepend: dict[str, list[str]]
    activation: Activation | None
    container: ContainerPlan | None
    files: dict[str, str]
    tools: dict[str, str]  # Programs that are put on PATH, and the role that each one starts.
    before: list[Step]
    starts: list[ProcessSpec]
    opaque: bool  # The one process here starts the ranks in its own way.
    after: list[Step]
    outputs: list[str]
    checkpoint_upload: list[list[str]]  # Each word in pieces, between which the checkpoint's folder goes.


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
    checkpoint_upload: list[list[str]]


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
    lease: SlotAssignment | None
