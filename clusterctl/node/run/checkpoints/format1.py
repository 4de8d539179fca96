"""Reading a store of format 1, which states no version.

Its parts hold either one numbered checkpoint or a node's unnumbered files, and its attempt records hold the pointers.
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from clusterctl.node.files import read_json
from clusterctl.node.run.checkpoints.parts import AttemptRecord, new_manifest, new_record
from clusterctl.node.run.model.checkpoints import EMPTY_LEVEL, MAJOR_LEVEL, MINOR_LEVEL, Part, Version

# Format 1 noted which entries the ranks left, but not their files. In `final_files`, this key says when.
LEFT_AT = ""


def is_unnumbered(part: Part) -> bool:
    return part["format"] == 1 and not part["versions"]


def _levels(writers: list[int] | None, node_count: int) -> list[int] | None:
    return None if writers is None else [MAJOR_LEVEL if each in writers else EMPTY_LEVEL for each in range(node_count)]


def upgraded_manifest(raw: Any) -> Any:
    """Anything else, damaged or not, is given back as it is."""
    try:
        old = raw["part"]
        if "format" in old:
            return raw
        version: Version = {
            "numbers": [0, *old["numbers"]],
            "count": 1,
            "is_count_sure": False,
            "time": 0.0,
            "interval": 0.0,
            "is_major": True,
            "is_shard": False,
            "is_status_file": False,
        }
        part: Part = {
            **old,  # type: ignore[typeddict-item]
            "format": 1,
            "node_rank": old["seat"],
            "node_count": old["seats"],
            "save": 1,
            "level": MAJOR_LEVEL,
            "is_major": True,
            "is_progress": True,
            "is_unconfirmed": False,
            "is_resumed": False,
            "versions": {"#": version} if old["numbers"] else {},
            "new_shard_kinds": [],
            "at": 0.0,
            "levels": _levels(old["writers"], old["seats"]),
        }
        return {**new_manifest(part, {}, ""), **raw, "part": part}
    except (KeyError, TypeError):
        return raw


def records_in(store: Path) -> list[AttemptRecord]:
    paths = sorted(store.glob("stint_*.json"))
    return [_upgraded_record(raw, path.stat().st_mtime_ns) for path in paths if (raw := read_json(path))]


def _upgraded_record(raw: Any, written_at: int) -> AttemptRecord:
    writer = dict(raw["conduct"])
    node_rank, node_count = writer.pop("seat"), writer.pop("seats")
    record = new_record(raw["attempt"], node_rank, node_count)
    record["writer_info"].update(writer)  # type: ignore[typeddict-item]
    record["writer_info"]["level"] = MAJOR_LEVEL if writer["begun"] else EMPTY_LEVEL
    record["format"], record["levels"] = 1, _levels(raw["writers"], node_count)
    record["safe_level"] = MAJOR_LEVEL if raw["was_safe"] else MINOR_LEVEL if raw["had_unnumbered"] else EMPTY_LEVEL
    record["withdrawn"], record["pointers"] = raw["withdrawn"], raw["pointers"]
    record["is_inferred"], record["logs"] = raw["is_hearsay"], raw["unkept"]
    if raw["left"] is not None:
        record["final_files"] = {**{name: [] for name in raw["left"]}, LEFT_AT: [written_at]}
    return record
