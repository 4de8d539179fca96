"""Handing out a run's record, for an archive."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from clusterctl.node.run.record.folder import CopiedFolder, RunFolder

PIECE_BYTES = 4 * 1024 * 1024
_KEPT = ("*.json", "events.jsonl", "logs/*.log")


def sizes(record: str) -> dict[str, int]:
    """By path within the record."""
    root, found = RunFolder.of(record).path, {}
    for path in (path for pattern in _KEPT for path in sorted(root.glob(pattern)) if path.name != CopiedFolder.ALIVE):
        with contextlib.suppress(FileNotFoundError):
            found[str(path.relative_to(root))] = size_of_lines(path) if path.suffix == ".log" else path.stat().st_size
    return {path: size for path, size in found.items() if size is not None}


def size_of_lines(path: Path) -> int | None:
    """Up to its last newline, since a power cut can leave half a line, and zeros. None if there is no such file."""
    with contextlib.suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
        end = file.seek(0, os.SEEK_END)
        while end:
            start = file.seek(max(end - 4096, 0))
            if length := file.read(end - start).rfind(b"\n") + 1:
                return start + length
            end = start
        return 0
    return None


def piece(record: str, path: str, offset: int) -> bytes | None:
    """None if it has been rotated away. A file that is replaced whole comes whole."""
    try:
        with open(RunFolder.of(record).path / path, "rb") as file:
            file.seek(offset)
            return file.read(-1 if path.endswith(".json") else PIECE_BYTES)
    except FileNotFoundError:
        return None
