"""Describing a save as a `Part`, for the coordinator and for other nodes. No I/O."""

from __future__ import annotations

from typing import NamedTuple

from clusterctl.node.run.checkpoints import parts
from clusterctl.node.run.checkpoints.detect.contents import Contents
from clusterctl.node.run.checkpoints.detect.saves import Save
from clusterctl.node.run.checkpoints.listing import Files
from clusterctl.node.run.checkpoints.names import Entry, is_log, top_of
from clusterctl.node.run.model.checkpoints import INITIAL_LEVEL, MAJOR_LEVEL, MINOR_LEVEL, Part

_MAX_VERSIONS = 8


class Position(NamedTuple):
    attempt: int
    node_rank: int
    node_count: int
    ranks: int  # That write in this node's folder.
    world: int  # The ranks of all nodes.


def _main_entry(files: Files, contents: Contents) -> Entry:
    def weight(path: str) -> tuple[bool, bool, bool, int]:
        entry = contents.entry_of(path)
        return contents.is_major(path, files[path]), entry.is_checkpoint, entry.path != path, files[path].size

    return contents.entry_of(max(sorted(files), key=weight))


def name_of(files: Files, contents: Contents) -> str:
    """A checkpoint is named after its largest entry of training state."""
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
    kinds = sorted(save.versions, key=lambda kind: (kind != main, not save.versions[kind]["is_major"], kind))[
        :_MAX_VERSIONS
    ]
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
        "versions": {kind: save.versions[kind] for kind in kinds},
        "new_shard_kinds": [
            k for k in kinds if k in save.numbers and save.versions[k]["is_shard"] and save.versions[k]["count"] == 1
        ],
        "at": 0.0,
        "name": name,
        "size": sum(file.size for file in files.values()),
        "levels": None,
    }
