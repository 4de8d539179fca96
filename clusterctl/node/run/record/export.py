"""Handing out a run's record, for an archive."""

from __future__ import annotations

import contextlib

from clusterctl.node.run.record.folder import CopiedFolder, RunFolder

PIECE_BYTES = 4 * 1024 * 1024
_KEPT = ("*.json", "events.jsonl", "logs/*.log")


def sizes(record: str) -> dict[str, int]:
    """By path within the record."""
    root, found = RunFolder.of(record).path, {}
    for path in (path for pattern in _KEPT for path in sorted(root.glob(pattern)) if path.name != CopiedFolder.ALIVE):
        with contextlib.suppress(FileNotFoundError):
            found[str(path.relative_to(root))] = path.stat().st_size
    return found


def piece(record: str, path: str, offset: int) -> bytes | None:
    """None if it has been rotated away. A file that is replaced whole comes whole."""
    try:
        with open(RunFolder.of(record).path / path, "rb") as file:
            file.seek(offset)
            return file.read(-1 if path.endswith(".json") else PIECE_BYTES)
    except FileNotFoundError:
        return None
