"""Reading a node's log for the controller. A cursor is a file number and an offset, so no line comes twice."""

from __future__ import annotations

import contextlib
import heapq
import os
import re
import time
from pathlib import Path
from typing import Callable, Iterator, TypedDict

from clusterctl.node.run.logs.logfile import LINE, segment_numbers, segment_path
from clusterctl.node.run.logs.retention import LocatedRecord, deduplicated, kept_files, kept_from, parse_kept
from clusterctl.node.run.record.folder import RunFolder

BLOCK_BYTES = 256 * 1024
_POLL_SECONDS = 0.05
# Blocks with nothing selected are passed over for this long, rather than costing a round trip each.
_SEARCH_SECONDS = 1.0


class Selection(TypedDict):
    ranks: list[int] | None
    since: float | None
    pattern: str | None
    first_attempt: int | None


class Block(TypedDict):
    records: bytes
    cursor: list[int]
    at_end: bool
    finished: bool
    rotated_away: bool


def read(run_id: str, cursor: list[int], selection: Selection, wait: float) -> Block:
    """The selected records after the cursor. With none there, wait that long for some."""
    folder = RunFolder.of(run_id)
    selects = _selector(selection) if any(value is not None for value in selection.values()) else None
    began = time.monotonic()
    while True:
        # Asked first: if the writer had come and gone before we read, we have read everything.
        writer_gone = folder.status_file.exists() and not folder.is_alive("supervisor")
        block = read_block(folder.logs, cursor)
        block["finished"] = block["at_end"] and writer_gone
        if selects:
            block["records"] = b"".join(each + b"\n" for each in filter(selects, block["records"].split(b"\n")[:-1]))
        is_time_up = time.monotonic() - began >= (wait if block["at_end"] else _SEARCH_SECONDS)
        if block["records"] or block["finished"] or block["rotated_away"] or is_time_up:
            return block
        cursor = block["cursor"]
        time.sleep(_POLL_SECONDS if block["at_end"] else 0)


def read_block(logs: Path, cursor: list[int]) -> Block:
    number, offset = cursor
    # Listed first: a file that has a successor will not grow any more.
    later = [each for each in segment_numbers(logs) if each > number]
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
        kept, cursor = _read_kept(logs, cursor, later[0])
        records, moving_on = records + kept, cursor == [later[0], 0]
    return {
        "records": records,
        "cursor": cursor,
        "at_end": not later and not (is_more and records),
        "finished": False,
        "rotated_away": moving_on and (missing or later[0] != number + 1),
    }


def _read_kept(logs: Path, cursor: list[int], next_file: int) -> tuple[bytes, list[int]]:
    """A block of what was kept of the files that are gone, and the cursor after it."""
    records = bytearray()
    for number, offset, record in kept_from(logs, cursor):
        if number >= next_file:
            break
        if len(records) >= BLOCK_BYTES:
            return bytes(records), [number, offset]
        records += record
    return bytes(records), [next_file, 0]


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


def find_start(run_id: str, selection: Selection, tail: int | None) -> tuple[list[int], list[float]]:
    """The cursor to begin at. With `tail` it lies before that many selected lines, whose times come with it."""
    logs = RunFolder.of(run_id).logs
    if tail is not None:
        return find_tail(logs, selection, tail)
    for number in reversed(segment_numbers(logs) if selection["since"] else []):
        with contextlib.suppress(OSError, ValueError), segment_path(logs, number).open("rb") as file:
            if float(file.read(32).partition(b" ")[0]) < (selection["since"] or 0):
                return [number, 0], []
    return [1, 0], []


def find_tail(logs: Path, selection: Selection, count: int) -> tuple[list[int], list[float]]:
    selects = _selector(selection)
    times: list[float] = []
    cursor = None
    for number, offset, record in _log_backwards(logs):
        cursor = cursor or [number, offset + len(record)]
        if len(times) == count:
            break
        if record.split(b" ", 4)[3:4] == [LINE] and selects(record[:-1]):
            times.append(float(record.partition(b" ")[0]))
            cursor = [number, offset]
    return cursor or [1, 0], times[::-1]


def _log_backwards(logs: Path) -> Iterator[LocatedRecord]:
    def whole() -> Iterator[LocatedRecord]:
        for number in reversed(segment_numbers(logs)):
            yield from ((number, offset, line) for offset, line in _lines_backwards(segment_path(logs, number)))

    def kept(paths: list[Path]) -> Iterator[LocatedRecord]:
        return filter(None, (parse_kept(line) for path in reversed(paths) for _, line in _lines_backwards(path)))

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
