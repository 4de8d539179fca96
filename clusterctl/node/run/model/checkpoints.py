"""What the spec, a node's report and the coordinator say about checkpoints. checkpoints/__init__.py has the terms."""

from __future__ import annotations

from typing import TypedDict

# How far a node has got in an attempt: it has no files, only those it began with, small ones, or training state.
EMPTY_LEVEL, INITIAL_LEVEL, MINOR_LEVEL, MAJOR_LEVEL = range(4)


class Inheritance(TypedDict):
    """The run that this one resumes from, as it was on this node."""

    run: str
    folder: str | None  # None on a node that has nothing to hand on.
    is_shared: bool
    node_rank: int | None  # In its last attempt.
    node_count: int
    has_succeeded: bool


class UploadSettings(TypedDict):
    """The command is in the node's plan, since it may depend on the node."""

    timeout: float


class Settings(TypedDict):
    folder: str  # Absolute, on the node's host.
    is_shared: bool
    rate: int  # Bytes a second.
    exclude: list[tuple[str, bool]]  # As `transfer.source.Rule`.
    restore: str  # Which parts a node gets: "all", or its "own".
    everywhere: list[tuple[str, bool]]  # Rules for what a node gets from the others' parts even so.
    upload: UploadSettings | None
    inherit: Inheritance | None


class Version(TypedDict):
    """Which version of one kind of entry a part has, in terms that can be compared between nodes."""

    numbers: list[int]  # From its name. Empty for what is overwritten under one name.
    count: int  # How many versions the node has seen in this attempt.
    is_count_sure: bool
    time: float  # Seconds after the first version.
    interval: float  # The least time between the last few versions. 0 if unknown.
    is_major: bool
    is_shard: bool
    is_status_file: bool  # The job also rewrites it between saves.


class Part(TypedDict):
    """One node's files as they were at one save. A part that was inherited from another run has an attempt below 1."""

    format: int
    attempt: int
    node_rank: int
    serial: int  # Counts this node's parts in this attempt.
    node_count: int
    save: int  # Counts its saves. 0 is what the folder held before the first.
    level: int
    is_major: bool  # This very save wrote training state.
    is_progress: bool  # The job has saved in this attempt.
    is_unconfirmed: bool  # A first save that looks finished, with no evidence yet that it is.
    is_resumed: bool  # Its attempt began with a restore.
    versions: dict[str, Version]  # By kind. The largest entry's comes first.
    new_shard_kinds: list[str]  # This save was the first to write them.
    at: float  # Of its last write, in seconds after the ranks started.
    name: str
    size: int
    levels: list[int] | None  # On a copy: each node's level, which says whose parts make the checkpoint whole.


class WriterInfo(TypedDict):
    """What tells whether a node must have a part in every checkpoint."""

    node_rank: int | None
    node_count: int
    level: int
    begun: int  # How many saves of that level it has written to, up to `parts.ENOUGH_SAVES`.
    expects_all: bool  # There is reason to think that every node writes.
    has_ended_well: bool


class Nan(TypedDict):
    """Since when the loss has been NaN, in seconds after the ranks started, and which node printed it."""

    node_rank: int
    at: float


class Checkpoint(TypedDict):
    serials: list[int]  # Of each node's part, or 0.
    lead: int  # The rank of the node whose part the others were matched with.
    level: int
    name: str | None  # None if the job has not saved yet.


class UploadReport(TypedDict):
    has_initial_part: bool  # The folder had files of this node's when the ranks started.
    has_ended: bool  # This and the next are of its ranks.
    has_succeeded: bool
    is_final: bool  # It will have no further part.
    sent: int  # The serial of the part whose files are at the destination,
    finished: int  # and of the one whose pointers are too.
    is_failing: bool
    has_given_up: bool


class UploadLedger(TypedDict):
    current: Checkpoint | None
    written: list[str]  # The kinds of entry that it has new versions of, on any node.
    are_pointers_due: bool
    done: Checkpoint | None
    pending: str | None  # The name of the newest that is due, and not done.
    has_ended: bool  # This and the next are of all nodes' ranks.
    has_succeeded: bool
    is_finished: bool  # There is nothing left to upload, and will be no more.
    revision: int


class UploadStatus(TypedDict):
    """In a node's status.json. `at` is the attempt and the revision of the ledger that it is from."""

    at: list[int]
    uploaded: str | None
    uploaded_at: list[int]
    pending: str | None
    is_last_awaited: bool
    problem: str | None  # This node's own.


class UploadResult(TypedDict, total=False):
    """Of the latest upload command on a node. While that runs, it has a warning at most."""

    warning: str
    problem: str | None
    has_timed_out: bool
    output: list[str]  # Its last lines.


class CheckpointReport(TypedDict):
    """From one node to the coordinator."""

    attempt: int
    writer_info: WriterInfo
    finished: list[Part]  # The newest few, and those that the ledger names.
    copied: list[int]  # The serials of those that its peer has.
    is_alone: bool  # It has no node to copy to, so `copied` only repeats `finished`.
    is_shared: bool  # Only the first worker says so.
    is_saving: bool
    is_unconfirmed: bool  # It has a first save that looks finished, and awaits evidence of that.
    confirmed_until: float  # The saves up to so many seconds after the ranks started are known to be finished.
    nan_at: float | None
    change_count: int  # It grows with each change in the folder, which shows that the job is not hung.
    problem: str | None
    upload: UploadReport | None  # None if the job has no upload, or the node is not watching its folder yet.


class Ledger(TypedDict):
    """From the coordinator to every node."""

    attempt: int
    levels: list[int]  # By node rank.
    whole: Checkpoint | None  # The newest from before `nan`.
    target: Checkpoint | None  # The one that is being copied.
    secured: Checkpoint | None  # The newest that has been copied.
    secured_count: int  # Up to `ledger.SECURED_TO_FORGET`.
    is_resumed: bool
    is_unconfirmed: bool
    confirmed_until: float  # The evidence may be on another node than the files, as when only the last rank prints.
    nan: Nan | None
    newest: str | None  # This name and the next are for `status`.
    safe: str | None
    last_save: str | None  # It differs for each whole save, even under one name. None while a node is saving.
    upload: UploadLedger | None
