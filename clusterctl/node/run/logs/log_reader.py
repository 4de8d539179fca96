"""Reading a node's log for the controller. A cursor is a file number and an offset, so no line comes twice."""

from __future__ import annotations

import contextlib
import heapq
import os
import re
import time
from pathlib import Path
from typing import Callable, Iterator, TypedDict

from clusterctl.node.run.logs.logfile import LINE, ROTATION_MARK, SERIES, segment_numbers, segment_path
from clusterctl.node.run.logs.retention import LocatedRecord, deduplicated, kept_files, kept_from, parse_kept
from clusterctl.node.run.record.folder import RunFolder

BLOCK_BYTES = 256 * 1024
_POLL_SECONDS = 0.05
# Blocks with nothing selected are passed over for this long, rather than costing a round trip each.
_SEARCH_SECONDS = 1.0
_ALL_FILES = range(SERIES**3)


class Selection(TypedDict):
    ranks: list[int] | None
    since: float | None
    pattern: str | None
    first_attempt: int | None


class Block(TypedDict):
    records: bytes
    cursor: list[int]
    at_end: bool
    at_limit: bool  # The log goes on, in a file that was not to be read.
    finished: bool
    rotated_away: bool


def read(run_id: str, cursor: list[int], selection: Selection, wait: float, limit: int | None = None) -> Block:
    """The selected records after the cursor, in files numbered below `limit`. With none there, wait that long."""
    folder = RunFolder.of(run_id)
    selects = _selector(selection) if any(value is not None for value in selection.values()) else None
    began = time.monotonic()
    while True:
        # Asked first: if the writer had come and gone before we read, we have read everything.
        writer_gone = folder.status_file.exists() and not folder.is_alive("supervisor")
        block = read_block(folder.logs, cursor, limit)
        block["finished"] = block["at_end"] and writer_gone
        if selects:
            block["records"] = b"".join(each + b"\n" for each in filter(selects, block["records"].split(b"\n")[:-1]))
        is_time_up = time.monotonic() - began >= (wait if block["at_end"] else _SEARCH_SECONDS)
        if block["records"] or block["finished"] or block["rotated_away"] or block["at_limit"] or is_time_up:
            return block
        cursor = block["cursor"]
        time.sleep(_POLL_SECONDS if block["at_end"] else 0)


def read_block(logs: Path, cursor: list[int], limit: int | None = None) -> Block:
    number, offset = cursor
    # Listed first: a file that has a successor will not grow any more.
    numbers = segment_numbers(logs)
    later = [each for each in numbers if each > number]
    try:
        with segment_path(logs, number).open("rb") as file:
            file.seek(offset)
            data = file.read(BLOCK_BYTES)
            is_more = len(data) == BLOCK_BYTES
            data += file.readline()
        missing = False
    except FileNotFoundError:
        data, is_more, missing = b"", False, True
    records = data[: data.rfind(b"\n") + 1]
    moving_on = bool(later) and not is_more
    cursor = [number, offset + len(records)]
    if moving_on:
        kept, cursor, moving_on = _read_kept(logs, cursor, min(later[0], limit or later[0]))
        records += kept
    # At the limit the cursor stays, since another copy may have more of this file.
    at_limit = moving_on and limit is not None and later[0] >= limit
    has_gap = moving_on and (missing or later[0] != number + 1)
    return {
        "records": records,
        "cursor": [later[0], 0] if moving_on and not at_limit else cursor,
        "at_end": not later and not (is_more and records),
        "at_limit": at_limit,
        "finished": False,
        "rotated_away": has_gap and _follows_rotation(logs, later[0], numbers),
    }


def _follows_rotation(logs: Path, number: int, numbers: list[int]) -> bool:
    """There is a gap before the first file of each supervisor's series too."""
    return number % SERIES != 1 or (numbers[1:2] == [number] and (logs / ROTATION_MARK).exists())


def _read_kept(logs: Path, cursor: list[int], next_file: int) -> tuple[bytes, list[int], bool]:
    """A block of what was kept of the files that are gone, the cursor after it, and whether that was all."""
    records = bytearray()
    for number, offset, record in kept_from(logs, cursor):
        if number >= next_file:
            break
        if len(records) >= BLOCK_BYTES:
            return bytes(records), cursor, False
        records += record
        cursor = [number, offset + len(record)]
    return bytes(records), cursor, True


def _selector(selection: Selection) -> Callable[[bytes], bool]:
    ranks = None if selection["ranks"] is None else {b"%d" % rank for rank in selection["ranks"]}
    pattern = None if selection["pattern"] is None else re.compile(selection["pattern"])
    since, first_attempt = selection["since"] or 0.0, selection["first_attempt"] or 0

    def selects(record: bytes) -> bool:
        try:
            stamp, attempt, rank, _, text = record.split(b" ", 4)
            return (
                float(stamp) >= since
                and int(attempt) >= first_attempt
                and (ranks is None or rank in ranks)
                and (pattern is None or pattern.search(text.decode(errors="replace")) is not None)
            )
        except ValueError:
            return False

    return selects


def clock() -> float:
    return time.time()


def find_start(
    run_id: str, selection: Selection, tail: int | None, span: list[int]
) -> tuple[list[int] | None, list[float]]:
    """The cursor to begin at, if it is in that range of files.

    With `tail` it lies before that many selected lines, or as many as there are, and their times come with it.
    """
    logs = RunFolder.of(run_id).logs
    if tail is not None:
        return find_tail(logs, selection, tail, range(*span))
    for number in reversed([each for each in segment_numbers(logs) if each in range(*span) and selection["since"]]):
        with contextlib.suppress(OSError, ValueError), segment_path(logs, number).open("rb") as file:
            if float(file.read(32).partition(b" ")[0]) < (selection["since"] or 0):
                return [number, 0], []
    return None, []


def find_tail(logs: Path, selection: Selection, count: int, span: range = _ALL_FILES) -> tuple[list[int], list[float]]:
    selects = _selector(selection)
    times: list[float] = []
    cursor = None
    for number, offset, record in _log_backwards(logs, span):
        cursor = cursor or [number, offset + len(record)]
        if len(times) == count:
            break
        if record.split(b" ", 4)[3:4] == [LINE] and selects(record[:-1]):
            times.append(float(record.partition(b" ")[0]))
            cursor = [number, offset]
    return cursor or [max(span.start, 1), 0], times[::-1]


def _log_backwards(logs: Path, span: range) -> Iterator[LocatedRecord]:
    def whole() -> Iterator[LocatedRecord]:
        for number in filter(span.__contains__, reversed(segment_numbers(logs))):
            yield from ((number, offset, line) for offset, line in _lines_backwards(segment_path(logs, number)))

    def kept(paths: list[Path]) -> Iterator[LocatedRecord]:
        lines = (parse_kept(line) for path in reversed(paths) for _, line in _lines_backwards(path))
        return (located for located in lines if located and located[0] in span)

    return deduplicated(heapq.merge(whole(), *map(kept, kept_files(logs).values()), reverse=True))


def _lines_backwards(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each whole line, with the offset at which it starts."""
    try:
        file = path.open("rb")
    except FileNotFoundError:
        return
    with file:
        position = file.seek(0, os.SEEK_END)
        buffer = b""
        while position:
            size = min(position, BLOCK_BYTES)
            position -= size
            file.seek(position)
            buffer = file.read(size) + buffer
            end = buffer.rfind(b"\n") + 1
            while end:
                start = buffer.rfind(b"\n", 0, end - 1) + 1
                if not start and position:
                    break  # It may begin in the block before.
                yield position + start, buffer[start:end]
                end = start
            buffer = buffer[:end]
