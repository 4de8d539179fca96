"""A node's log: numbered files of lines `TIME ATTEMPT RANK KIND TEXT`, the text being the process's own bytes."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import Iterable, Union

from clusterctl.node.run.logs.retention import KeptLines

SEGMENTS = 16
# Each supervisor numbers its files in a series of this length, so that a number never stands for two files.
SERIES = 10**9
# An empty file, which tells the gap that rotation leaves from the one between two series.
ROTATION_MARK = "rotated.log"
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
    return numbers_in(path.name for path in folder.glob("*.log"))


def numbers_in(names: Iterable[str]) -> list[int]:
    return sorted(int(name[:-4]) for name in names if name[:-4].isdigit())


def next_series(number: int) -> int:
    """Where the series after that file's begins."""
    return (number // SERIES + 1) * SERIES


def rotated_numbers(numbers: list[int], is_marked: bool) -> range:
    """Rotation takes the files after the first."""
    has_rotated = len(numbers) > 1 and (is_marked or numbers[1] % SERIES != 1)
    return range(numbers[0] + 1, numbers[1]) if has_rotated else range(0)


class LogWriter:
    """Keeps the first file, which shows how the run began, the newest ones, and the quiet streams' lines."""

    def __init__(self, folder: Path, total_bytes: int, is_continued: bool = False) -> None:
        """`is_continued` says that this node may have had a log before, even if none of it is left."""
        folder.mkdir(exist_ok=True)
        self.dropped_lines = 0
        self._folder = folder
        self._total_bytes = total_bytes
        self._segment_bytes = total_bytes // SEGMENTS
        last = max(segment_numbers(folder), default=0)
        # By the clock, since a copy or a reader may know of files that a power cut has taken from this disk.
        self._number = max(next_series(last), int(time.time()) * SERIES) if last or is_continued else 0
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
            with contextlib.suppress(OSError):
                (self._folder / ROTATION_MARK).touch(0o600)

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
