"""What a store holds: parts of checkpoints, and what its node knew of each attempt."""

from __future__ import annotations

import re
from typing import Any, TypedDict

from clusterctl.node.refusal import Refusal
from clusterctl.node.run.checkpoints.detect.shapes import Shape
from clusterctl.node.run.checkpoints.listing import File, Files
from clusterctl.node.run.checkpoints.pointers import Pointer

FORMAT = 2
# How far a node has got in an attempt: it has no files, only those it began with, small ones, or training state.
EMPTY_LEVEL, INITIAL_LEVEL, MINOR_LEVEL, MAJOR_LEVEL = range(4)


class Mark(TypedDict):
    """Which version of one kind of entry a part has, in terms that other nodes share."""

    numbers: list[int]  # Empty for what is overwritten under one name.
    count: int
    is_count_sure: bool
    time: float  # Seconds after the first version.
    pace: float  # The least time between the last few versions. 0 if unknown.
    is_major: bool
    is_shard: bool
    is_report: bool


class Part(TypedDict):
    """One node's files as they were at one save. An inherited part has an attempt below 1."""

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
    marks: dict[str, Mark]  # The largest entry's comes first.
    debuts: list[str]  # Kinds of shard that this save was the first to write.
    at: float  # Of its last write, in seconds after the ranks started.
    name: str
    size: int
    levels: list[int] | None  # On a copy: each node's, which says whose parts make the checkpoint whole.


class Habits(TypedDict):
    """What a node has learnt of the job's saves."""

    saves: dict[str, list[str]]  # The last saves that wrote each kind of entry, as keys of `shapes`.
    shapes: dict[str, Shape]
    sizes: Shape
    followers: dict[str, list[str]]  # The kinds of entry that were written after each.
    reused: list[str]


def new_habits() -> Habits:
    return {"saves": {}, "shapes": {}, "sizes": {}, "followers": {}, "reused": []}


class Manifest(TypedDict):
    part: Part
    files: Files
    checksums: dict[str, int]  # Of a copy.
    root: str | None  # Where the files are, if not in the store.
    unpinned: dict[str, str]  # Where those are that could be neither linked nor copied.
    folder: str  # Where the job wrote them.
    logs: list[str]  # They are kept as far as they go.
    carried: list[str]  # As they were when the attempt began.
    habits: Habits | None


class WriterInfo(TypedDict):
    """What tells whether a node has a part in every checkpoint."""

    node_rank: int | None
    node_count: int
    level: int
    begun: int  # How many saves of that level it has written to, counted only as far as matters.
    expects_all: bool  # There is reason to think that every node writes.
    has_ended_well: bool


class Nan(TypedDict):
    """Since when the loss has been NaN, in seconds after the ranks started, and which node printed it."""

    node_rank: int
    at: float


class AttemptRecord(TypedDict):
    """One node's record of one attempt."""

    format: int
    attempt: int
    writer_info: WriterInfo
    levels: list[int] | None  # As the coordinator knew them when a checkpoint was last whole.
    safe_level: int  # Of the last checkpoint that was safe.
    has_overwritten: bool  # A file that the folder held before the run.
    nan: Nan | None
    logs: list[str]
    withdrawn: list[str]  # Parts that turned out not to be finished.
    pointers: dict[str, Pointer]  # Only in format 1, whose parts lack them.
    left: dict[str, list[int]] | None  # The size and time of each file, once the ranks were gone.
    is_hearsay: bool  # Nobody watched: it was made from what an earlier run left in its folder.


def new_attempt_record(attempt: int, node_rank: int | None, node_count: int) -> AttemptRecord:
    return {
        "format": FORMAT,
        "attempt": attempt,
        "writer_info": {
            "node_rank": node_rank,
            "node_count": node_count,
            "level": EMPTY_LEVEL,
            "begun": 0,
            "expects_all": False,
            "has_ended_well": False,
        },
        "levels": None,
        "safe_level": EMPTY_LEVEL,
        "has_overwritten": False,
        "nan": None,
        "logs": [],
        "withdrawn": [],
        "pointers": {},
        "left": None,
        "is_hearsay": False,
    }


def new_manifest(part: Part, files: Files, folder: str) -> Manifest:
    return {
        "part": part,
        "files": files,
        "checksums": {},
        "root": None,
        "unpinned": {},
        "folder": folder,
        "logs": [],
        "carried": [],
        "habits": None,
    }


class TooNew(Refusal):
    pass


def require_known(version: int) -> None:
    if version > FORMAT:
        raise TooNew(f"its checkpoints are stored in format {version}, by a newer clusterctl. Upgrade clusterctl")


def id_of(part: Part) -> str:
    return f"{part['attempt']:d}_{part['node_rank']:d}_{part['serial']:d}"


def checked_id(text: Any) -> str:
    if not isinstance(text, str) or not re.fullmatch(r"-?[0-9]+_[0-9]+_[0-9]+", text):
        raise Refusal("that is not the name of a part")
    return text


def checked_manifest(raw: Any) -> Manifest:
    """From JSON. No path in it leads out of the folder that the files are put in, by itself or through a link."""
    try:
        require_known(raw["part"]["format"])
        files = {path: File(int(a), int(b), int(c) & 0o777, str(d)) for path, (a, b, c, d) in raw["files"].items()}
        part: Part = {key: raw["part"][key] for key in Part.__annotations__}  # type: ignore[assignment]
        checked_id(id_of(part))
        manifest: Manifest = {key: raw[key] for key in Manifest.__annotations__}  # type: ignore[assignment]
        manifest["part"], manifest["files"], manifest["checksums"] = part, files, dict(raw["checksums"])
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Refusal("the list of a part's files is damaged") from None
    for path, file in files.items():
        steps = path.split("/")
        is_inside_a_file = any("/".join(steps[:depth]) in files for depth in range(1, len(steps)))
        if {"", ".", ".."} & set(steps) or "\0" in path + file.link or is_inside_a_file or file.size < 0:
            raise Refusal(f"a part may not have the path {path!r}")
    return manifest
