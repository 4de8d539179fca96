"""What a store holds: parts of checkpoints, and what its node knew of each attempt."""

from __future__ import annotations

import re
from typing import Any, Dict, List, TypedDict

from clusterctl.node.refusal import Refusal
from clusterctl.node.run.checkpoints.listing import File, Files
from clusterctl.node.run.checkpoints.pointers import Pointer
from clusterctl.node.run.model.checkpoints import EMPTY_LEVEL, Nan, Part, WriterInfo

FORMAT = 2
# With this many saves begun and none whole, it is more than a first checkpoint that was cut short.
ENOUGH_SAVES = 3

Shape = Dict[str, List[int]]  # The sizes of the files that a save wrote, in order, by kind.


class SavePattern(TypedDict):
    """What a node has learnt of the job's saves, by which it tells whether the next is finished."""

    saves: dict[str, list[str]]  # The last saves that wrote each kind of entry, as keys of `shapes`.
    shapes: dict[str, Shape]
    sizes: Shape  # Of the last save that had each kind.
    followers: dict[str, list[str]]  # The kinds of entry that were written after each.
    reused: list[str]  # Entries, or kinds of them, whose numbers count no saves: the job rewrites them.


def new_pattern() -> SavePattern:
    return {"saves": {}, "shapes": {}, "sizes": {}, "followers": {}, "reused": []}


class Manifest(TypedDict):
    part: Part
    files: Files
    checksums: dict[str, int]  # Of a copy.
    root: str | None  # Where the files are, if not in the store.
    unpinned: dict[str, str]  # Where those are that could be neither linked nor copied.
    folder: str  # Where the job wrote them.
    logs: list[str]  # They may still grow, and are copied as far as they go.
    carried: list[str]  # Unchanged since the attempt began.
    pattern: SavePattern | None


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
    final_files: dict[str, list[int]] | None  # The size and time of each file, once the ranks were gone.
    is_inferred: bool  # No watcher ran: it was made from what an earlier run left in its folder.


def new_record(attempt: int, node_rank: int | None, node_count: int) -> AttemptRecord:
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
        "final_files": None,
        "is_inferred": False,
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
        "pattern": None,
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
