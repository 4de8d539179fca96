"""Which files of a log a node has: of its own, and of the copies that it keeps for other nodes."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Collection, TypedDict

from clusterctl.node.run.logs.logfile import ROTATION_MARK, numbers_in, rotated_numbers
from clusterctl.node.run.record.export import size_of_lines
from clusterctl.node.run.record.folder import RunFolder

# NODE.FIRST, by the first file of the log. A node that has lost its disk begins another log, with other curves.
COPY_NAME = re.compile(r"([^/]+)\.(\d+)")


class LogIndex(TypedDict):
    node: str | None  # Whose log it is a copy of.
    record: str  # What readers ask for it by.
    first: int | None
    sizes: list[list[int]]  # Each file's number, and the bytes of its whole lines.
    rotated: list[int]  # The range of numbers that were rotated away.


def copies_folder(folder: RunFolder) -> Path:
    return folder.path / "copies"


def copies_in(folder: RunFolder) -> dict[Path, tuple[str, int]]:
    """With the node and the first number of each."""
    names = ((path, COPY_NAME.fullmatch(path.name)) for path in sorted(copies_folder(folder).glob("*")))
    return {path: (name[1], int(name[2])) for path, name in names if name}


def sizes_in(logs: Path) -> dict[str, int]:
    """By file name."""
    sizes = ((path.name, size_of_lines(path)) for path in logs.glob("*.log"))
    return {name: size for name, size in sizes if size is not None}


def rotated_in(names: Collection[str]) -> range:
    return rotated_numbers(numbers_in(names), ROTATION_MARK in names)


def indexes(record: str) -> list[LogIndex]:
    """The node's own comes first."""
    copies = copies_in(RunFolder.of(record))
    return [index_of(record), *(index_of(str(path), node, first) for path, (node, first) in copies.items())]


def index_of(record: str, node: str | None = None, first: int | None = None) -> LogIndex:
    sizes = sizes_in(RunFolder.of(record).logs)
    numbered = sorted([number, size] for name, size in sizes.items() for number in numbers_in([name]))
    rotated = rotated_in(sizes)
    return {
        "node": node,
        "record": record,
        "first": first or (numbered[0][0] if numbered else None),
        "sizes": numbered,
        "rotated": [rotated.start, rotated.stop],
    }
