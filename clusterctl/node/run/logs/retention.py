"""The lines of quiet streams, which are kept when a noisy one's flood rotates their file away.

Each goes to a file of its stream as `NUMBER OFFSET RECORD`, with the file number and the offset that it had. So it
keeps its place in the log, and a reader's cursor holds whether the line has been moved or not.
"""

from __future__ import annotations

import collections
import contextlib
import heapq
import itertools
import os
import re
from pathlib import Path
from typing import BinaryIO, Iterable, Iterator, Tuple

# The number of its file, its offset there, and the record with its newline.
LocatedRecord = Tuple[int, int, bytes]

_NAME = re.compile(r"kept\.([\w-]+)\.(\d+)\.(\d+)\.log")
_KEPT_LINE = re.compile(rb"(\d+) (\d+) (.*\n)")
_FILES_A_SHARE = 4
_BLOCK_BYTES = 1024 * 1024


def kept_files(folder: Path) -> dict[bytes, list[Path]]:
    """By stream, oldest first."""
    found: dict[bytes, list[Path]] = {}
    names = filter(None, (_NAME.fullmatch(path.name) for path in folder.glob("kept.*.log")))
    for name in sorted(names, key=lambda name: (int(name[2]), int(name[3]))):
        found.setdefault(name[1].encode(), []).append(folder / name[0])
    return found


class KeptLines:
    """Half of the log is shared out equally. A stream's line stays until its own newer lines fill its share."""

    def __init__(self, folder: Path, total_bytes: int) -> None:
        self._folder = folder
        self._total_bytes = total_bytes
        self._files = {
            stream: {path: path.stat().st_size for path in paths} for stream, paths in kept_files(folder).items()
        }
        self._growing: dict[bytes, Path] = {}
        # Bytes by file number and stream. What an earlier supervisor wrote is not counted.
        self._written: dict[int, collections.Counter[bytes]] = collections.defaultdict(collections.Counter)

    @property
    def size(self) -> int:
        return sum(sum(files.values()) for files in self._files.values())

    def count(self, number: int, stream: bytes, size: int) -> None:
        self._written[number][stream] += size

    def take_from(self, number: int, path: Path) -> None:
        """Before that file is deleted. It is the oldest but for the first."""
        streams = {*self._files, *itertools.chain(*self._written.values())}
        here = self._written.pop(number, None)
        newer = sum((each for later, each in self._written.items() if later > number), collections.Counter())
        noisy = {stream for stream in streams if newer[stream] >= self._share(streams)}
        if here is None or here.keys() - noisy:
            try:
                lines = _newest_lines(path, number, noisy, self._share(streams))
                streams.update(lines)
                for stream, located in lines.items():
                    self._append(stream, located, self._share(streams) // _FILES_A_SHARE)
            except OSError:  # The disk is full, and deleting the file will help. Half a line must stay the last.
                self._growing.clear()
        for stream, files in self._files.items():
            while files and newer[stream] + sum(list(files.values())[1:]) >= self._share(streams):
                self._drop_oldest(files)
        # Very long lines can overfill their shares.
        while self.size > self._total_bytes * 3 // 4:
            self._drop_oldest(max(self._files.values(), key=lambda files: sum(files.values())))

    def _share(self, streams: set[bytes]) -> int:
        return self._total_bytes // 2 // max(len(streams), 1)

    def _append(self, stream: bytes, located: Iterable[LocatedRecord], file_bytes: int) -> None:
        files = self._files.setdefault(stream, {})
        added: dict[Path, list[bytes]] = {}
        path = self._growing.get(stream)
        size = files.get(path, file_bytes) if path else file_bytes
        for number, offset, record in located:
            if not path or size >= file_bytes:
                path, size = self._folder / f"kept.{stream.decode()}.{number:06}.{offset:09}.log", 0
            added.setdefault(path, []).append(line := b"%d %d %s" % (number, offset, record))
            size += len(line)
        for path, lines in added.items():
            files[path] = files.get(path, 0) + sum(map(len, lines))
            self._growing[stream] = path
            with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as file:
                file.writelines(lines)

    @staticmethod
    def _drop_oldest(files: dict[Path, int]) -> None:
        path = next(iter(files))
        del files[path]
        path.unlink(missing_ok=True)


def _newest_lines(
    path: Path, number: int, noisy: set[bytes], share: int
) -> dict[bytes, collections.deque[LocatedRecord]]:
    """Of each stream that is not noisy, no more than fill a share."""
    others = re.compile(rb"\n([\d.]+ \d+ (?!(?:%s) )([\w-]+) .*)" % b"|".join(map(re.escape, noisy)))
    found: dict[bytes, collections.deque[LocatedRecord]] = collections.defaultdict(collections.deque)
    sizes: collections.Counter[bytes] = collections.Counter()
    with path.open("rb") as file:
        start = 0
        while block := file.read(_BLOCK_BYTES) + file.readline():
            for match in others.finditer(b"\n" + block[: block.rfind(b"\n") + 1]):
                record, stream = match[1] + b"\n", match[2]
                lines = found[stream]
                lines.append((number, start + match.start(), record))
                sizes[stream] += len(record)
                while sizes[stream] - len(lines[0][2]) >= share > 0:
                    sizes[stream] -= len(lines.popleft()[2])
            start += len(block)
    return found


def parse_kept(line: bytes) -> LocatedRecord | None:
    """None for a damaged or unfinished line."""
    match = _KEPT_LINE.fullmatch(line)
    return (int(match[1]), int(match[2]), match[3]) if match else None


def deduplicated(ordered: Iterable[LocatedRecord]) -> Iterator[LocatedRecord]:
    """A line is in two places while it is being moved, and may be in an archive that was saved twice."""
    return (located for located, _ in itertools.groupby(ordered))


def kept_from(folder: Path, cursor: list[int]) -> Iterator[LocatedRecord]:
    """In the log's order."""
    return deduplicated(heapq.merge(*(_read_from(paths, cursor) for paths in kept_files(folder).values())))


def _read_from(paths: list[Path], cursor: list[int]) -> Iterator[LocatedRecord]:
    after = (cursor[0], cursor[1])
    for path in paths:
        with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
            _seek_near(file, after)
            for located in filter(None, map(parse_kept, file)):
                if located[:2] >= after:
                    after = (located[0], located[1] + 1)
                    yield located


def _seek_near(file: BinaryIO, position: tuple[int, int]) -> None:
    """By bisection, to the start of a line shortly before that position."""
    low, high = 0, file.seek(0, os.SEEK_END)
    while high - low > 4096:
        file.seek(middle := (low + high) // 2)
        start = middle + len(file.readline())
        located = parse_kept(file.readline())
        low, high = (start, high) if located and located[:2] < position else (low, middle)
    file.seek(low)
