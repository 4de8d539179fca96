"""What is said of a save to other nodes, and to the user. Nothing here does I/O."""

from __future__ import annotations

from typing import NamedTuple

from clusterctl.node.run.checkpoints import parts
from clusterctl.node.run.checkpoints.detect.contents import Contents
from clusterctl.node.run.checkpoints.detect.saves import Save
from clusterctl.node.run.checkpoints.listing import Files
from clusterctl.node.run.checkpoints.names import Entry, is_log, top_of
from clusterctl.node.run.checkpoints.parts import INITIAL_LEVEL, MAJOR_LEVEL, MINOR_LEVEL, Part

_MARKS = 8


class Position(NamedTuple):
    attempt: int
    node_rank: int
    node_count: int
    ranks: int  # That write in this node's folder.
    world: int


def _main_entry(files: Files, contents: Contents) -> Entry:
    def weight(path: str) -> tuple[bool, bool, bool, int]:
        entry = contents.entry_of(path)
        return contents.is_major(path, files[path]), entry.is_checkpoint, entry.path != path, files[path].size

    return contents.entry_of(max(sorted(files), key=weight))


def name_of(files: Files, contents: Contents) -> str:
    """A checkpoint goes by its weightiest entry."""
    entry = _main_entry(files, contents)
    return entry.path if entry.numbers else top_of(entry.path)


def describe_part(
    save: Save, contents: Contents, position: Position, serial: int, files: Files, baseline: Files
) -> Part:
    has_major = any(contents.is_major(*each) for each in files.items())
    is_major = save.is_major or save.has_major_past
    is_more_than_a_log = save.index > 1 or not all(map(is_log, save.written))
    fresh = {path: file for path, file in files.items() if not file.is_same(baseline.get(path))}
    naming = (save.written if save.is_major else fresh) or files
    name, main = name_of(naming, contents), _main_entry(naming, contents).kind
    kinds = sorted(save.marks, key=lambda kind: (kind != main, not save.marks[kind]["is_major"], kind))[:_MARKS]
    return {
        "format": parts.FORMAT,
        "attempt": position.attempt,
        "node_rank": position.node_rank,
        "serial": serial,
        "node_count": position.node_count,
        "save": save.index,
        "level": MAJOR_LEVEL if is_major else MINOR_LEVEL if save.written else INITIAL_LEVEL,
        "is_major": save.is_major,
        "is_progress": is_major or (is_more_than_a_log and not has_major),
        "is_unconfirmed": False,
        "is_resumed": False,
        "marks": {kind: save.marks[kind] for kind in kinds},
        "debuts": [k for k in kinds if k in save.numbers and save.marks[k]["is_shard"] and save.marks[k]["count"] == 1],
        "at": 0.0,
        "name": name,
        "size": sum(file.size for file in files.values()),
        "levels": None,
    }
