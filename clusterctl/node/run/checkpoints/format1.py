"""Reading a vault of format 1, which states no version.

Its parts hold either one numbered checkpoint or a seat's unnumbered files, and its stints hold the pointers.
"""

from __future__ import annotations

from typing import Any

from clusterctl.node.run.checkpoints.parts import (
    EMPTY_LEVEL,
    MAJOR_LEVEL,
    MINOR_LEVEL,
    Mark,
    Part,
    Stint,
    new_manifest,
    new_stint,
)

# Format 1 noted which entries the ranks left, but not their files. In `left`, this key has the time of that note.
LEFT_AT = ""


def is_unnumbered(part: Part) -> bool:
    return part["format"] == 1 and not part["marks"]


def _levels(writers: list[int] | None, seats: int) -> list[int] | None:
    return None if writers is None else [MAJOR_LEVEL if seat in writers else EMPTY_LEVEL for seat in range(seats)]


def upgraded_manifest(raw: Any) -> Any:
    """Anything else, damaged or not, is given back as it is."""
    try:
        old = raw["part"]
        if "format" in old:
            return raw
        mark: Mark = {
            "numbers": [0, *old["numbers"]],
            "count": 1,
            "is_count_sure": False,
            "time": 0.0,
            "pace": 0.0,
            "is_major": True,
            "is_shard": False,
            "is_report": False,
        }
        part: Part = {
            **old,  # type: ignore[typeddict-item]
            "format": 1,
            "save": 1,
            "level": MAJOR_LEVEL,
            "is_major": True,
            "is_progress": True,
            "is_unconfirmed": False,
            "is_resumed": False,
            "marks": {"#": mark} if old["numbers"] else {},
            "debuts": [],
            "at": 0.0,
            "levels": _levels(old["writers"], old["seats"]),
        }
        return {**new_manifest(part, {}, ""), **raw, "part": part}
    except (KeyError, TypeError):
        return raw


def upgraded_stint(raw: Any, written_at: int) -> Stint:
    conduct = raw["conduct"]
    stint = new_stint(raw["attempt"], conduct["seat"], conduct["seats"])
    stint["conduct"].update(conduct)
    stint["conduct"]["level"] = MAJOR_LEVEL if conduct["begun"] else EMPTY_LEVEL
    stint["format"], stint["levels"] = 1, _levels(raw["writers"], conduct["seats"])
    stint["safe_level"] = MAJOR_LEVEL if raw["was_safe"] else MINOR_LEVEL if raw["had_unnumbered"] else EMPTY_LEVEL
    stint["withdrawn"], stint["pointers"], stint["is_hearsay"] = raw["withdrawn"], raw["pointers"], raw["is_hearsay"]
    stint["logs"] = raw["unkept"]
    if raw["left"] is not None:
        stint["left"] = {**{name: [] for name in raw["left"]}, LEFT_AT: [written_at]}
    return stint
