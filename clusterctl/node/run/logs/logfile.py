"""A node's log: numbered files of lines `TIME ATTEMPT RANK KIND TEXT`, the text being the process's own bytes."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import Union

from clusterctl.node.run.logs.retention import KeptLines

SEGMENTS = 16
LAUNCHER = b"-"
LINE = b"|"
PROGRESS = b"~"  # A bar's state, which later output draws over.
PARTIAL = b"?"  # The start of a line that has not ended yet.

# Whose output it is: a rank's; with None the launcher's; or with "before" or "after", a step's.
Stream = Union[int, str, None]
STEP_PARTS = (b"before", b"after")


def segment_path(folder: Path, number: int) -> Path:
    return folder / f"{number:06}.log"


def segment_numbers(folder: Path) -> list[int]:
    return sorted(int(path.stem) for path in folder.glob("*.log") if path.stem.isdigit())


class LogWriter:
    """Keeps the first file, which shows how the run began, the newest ones, and the quiet streams' lines."""

    def __init__(self, folder: Path, total_bytes: int) -> None:
        folder.mkdir(exist_ok=True)
        self.dropped_lines = 0
        self._folder = folder
        self._total_bytes = total_bytes
        self._segment_bytes = total_bytes // SEGMENTS
        self._number = max(segment_numbers(folder), default=0)
        self._latest = 0.0
        self._kept = KeptLines(folder, total_bytes)
        self._descriptor = self._open_next()

    def _open_next(self) -> int:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        descriptor = os.open(segment_path(self._folder, self._number + 1), flags, 0o600)
        self._number += 1
        self._size = 0
        self._rotate()
        return descriptor

    def _rotate(self) -> None:
        numbers = segment_numbers(self._folder)
        while len(numbers) > 2 and len(numbers) * self._segment_bytes + self._kept.size > self._total_bytes:
            oldest = numbers.pop(1)
            self._kept.take_from(oldest, segment_path(self._folder, oldest))
            segment_path(self._folder, oldest).unlink(missing_ok=True)

    def write(self, attempt: int, stream: Stream, kind: bytes, lines: bytes) -> None:
        """`lines` ends with a newline."""
        self._latest = max(self._latest, time.time())  # Readers rely on the order, even if the clock is set back.
        who = LAUNCHER if stream is None else str(stream).encode()
        prefix = b"%.3f %d %s %s " % (self._latest, attempt, who, kind)
        records = prefix + lines[:-1].replace(b"\n", b"\n" + prefix) + b"\n"
        while records:
            end = records.find(b"\n", max(self._segment_bytes - self._size - 1, 0)) + 1 or len(records)
            stored = self._append(records[:end])
            self._kept.count(self._number, who, stored)
            records = records[stored:]
            if stored < end:
                # The disk is full, and training goes on.
                self.dropped_lines += records.count(b"\n") if kind == LINE else 0
                return

    def _append(self, records: bytes) -> int:
        """How many bytes were stored. The file never stays with half a line at its end."""
        stored = 0
        with contextlib.suppress(OSError):
            if self._size >= self._segment_bytes:
                full, self._descriptor = self._descriptor, self._open_next()
                os.close(full)
            written = os.write(self._descriptor, records)
            stored = records.rfind(b"\n", 0, written) + 1
            self._size += stored
            if stored < written:
                os.ftruncate(self._descriptor, self._size)
        return stored
