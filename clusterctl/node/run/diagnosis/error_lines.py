"""Picking out of a process's last lines those that tell why it ended.

Healthy runs print tracebacks and alarming warnings too, so only what belongs to the end may count.
"""

from __future__ import annotations

import re
import signal
from typing import NamedTuple, Sequence

from clusterctl.node.run.diagnosis.signature_match import MAX_LINE_CHARACTERS
from clusterctl.node.run.logs.progress_lines import COLOUR, bar_in

RANK_PREFIX = re.compile(r"(?:\[\w+\]:)?\[rank(\d{1,6})\]: ?")
TRACEBACK = "Traceback (most recent call last):"
KEPT_LINES = 30
KEPT_CHARACTERS = 300

_PREFIX = re.compile(rf"^(?:{RANK_PREFIX.pattern}|\[default\d+\]:|\[\d+,\d+\]<std(?:out|err)>:)")
_HEADER = re.compile(rf"(?:\[rank\d+\]: )?{re.escape(TRACEBACK)}$")
_EXCEPTION = re.compile(r"(?:[\w.]*(?:Error|Exception)|what\(\))(?::|$)")
_CHAINED = re.compile(r"During handling of the above exception|The above exception was the direct cause")
_WARNING = re.compile(r"Warning\b|\bWARNING\b|^\[?W\d{3,4} ")
_PROGRESS = re.compile(r"\b(?:step|iter|iteration|epoch|loss)\b\W{1,12}\d", re.IGNORECASE)
_DUMP = re.compile(
    r"Fatal Python error: (?:Abort|Segm|Bus|Illegal|Floating)|.*\(most recent call first\):$|frame #\d"
    r"|Extension modules:"
)
# What libraries print as a process exits, however it ended.
_EXIT_NOISE = re.compile(r"^wandb:(?! ERROR)| NCCL INFO |^terminate called without an active exception")
_BAR_RATE = re.compile(r"(\d+\.\d+)[a-z]+/s")
# torch's hook for uncaught exceptions puts a space after the rank, and torchrun's own prefix has none.
_UNCAUGHT = re.compile(rf"\[rank\d+\]: {re.escape(TRACEBACK)}$")
_FROM_OUTSIDE = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
# Lines that may follow a fatal traceback: the rest of its message, and what libraries print as Python exits.
_AFTERMATH_LINES = 25
_WITHOUT_TRACEBACK_LINES = 6
_CLOSING_LINES = 2  # That it gives up, and why.


class ErrorLines(NamedTuple):
    relevant: list[str]  # What signatures are matched against.
    exception: str | None
    place: str  # The innermost frame.
    shown: list[str]
    final: Sequence[str] = ()  # What nothing was survived after: the exception's message, or else the very last line.


def cleaned(lines: Sequence[str]) -> list[str]:
    plain = (COLOUR.sub("", line.rstrip().rpartition("\r")[2][: 2 * MAX_LINE_CHARACTERS]).rstrip() for line in lines)
    return [part for line in plain for part in _parted_from_bar(line)]


def _parted_from_bar(line: str) -> list[str]:
    """A bar ends with no newline, so a traceback begins on its line."""
    header = _HEADER.search(line)
    return [line[: header.start()], header[0]] if header and bar_in(line) else [line]


def error_lines_of(tail: Sequence[str], code: int) -> ErrorLines:
    marked = [line for line in cleaned(tail) if not _EXIT_NOISE.search(_PREFIX.sub("", line))]
    lines = _without_ignored_exceptions([_PREFIX.sub("", line) for line in marked])
    if -code in _FROM_OUTSIDE:
        return ErrorLines([], None, "", _shortened(lines[-5:]))
    starts = [at for at, line in enumerate(lines) if line.endswith(TRACEBACK) and "Original" not in line]
    if starts:
        lines = _without_closing_bars(lines, starts[-1] + 1)
    statements = _statements(lines[starts[-1] + 1 :] if starts else lines)
    # An uncaught exception gives status 1, unless the exit then goes wrong too. With any other status, a traceback
    # counts only if it is known to be uncaught, or if nothing came after it.
    is_uncaught = code == 1 or any(map(_UNCAUGHT.search, marked))
    is_last = 0 < len(statements) <= (_AFTERMATH_LINES if is_uncaught else 1) and not any(
        _PROGRESS.search(line) or bar_in(line) for line in statements[1:]
    )
    if starts and is_last:
        found = _of_traceback(lines, starts, statements[0])
    else:
        relevant = _since_progress(statements[bool(starts) :])[-_WITHOUT_TRACEBACK_LINES:]
        exception = next(filter(_EXCEPTION.match, reversed(relevant)), None)
        dump = _crashed_thread(lines)
        shown = _shortened(relevant[-4:] + dump if dump else lines)
        found = ErrorLines(relevant, exception, "".join(dump[1:2]), shown, relevant[-1:])
    if any("NCCL" in line for line in found.relevant):  # Its exceptions say little, and its warnings the rest.
        found.relevant.extend(line for line in _since_progress(lines) if "NCCL WARN" in line)
    return found


def closing_lines(tail: Sequence[str]) -> list[str]:
    """Of a process that exited with status 0, less what libraries log as it exits."""
    lines = _since_progress([_PREFIX.sub("", line) for line in cleaned(tail)])
    return _statements([line for line in lines if "INFO" not in line and not _EXIT_NOISE.search(line)])[
        -_CLOSING_LINES:
    ]


def _without_closing_bars(lines: list[str], start: int) -> list[str]:
    """tqdm draws each open bar once more as Python exits. One that has gone on since `start` shows survival."""
    earlier = {bar.total: bar.step for bar in map(bar_in, lines[:start]) if bar}
    end = len(lines)
    for at in range(end - 1, start, -1):
        if bar := bar_in(lines[at]):
            rate = _BAR_RATE.search(bar.figures)
            # The last drawing can be a second behind.
            if not 0 <= bar.step - earlier.get(bar.total, bar.step) <= 1 + (float(rate[1]) if rate else 0):
                return lines
            end = at
        elif _statements([lines[at]]):
            break
    return lines[:end]


def _since_progress(lines: list[str]) -> list[str]:
    """What came before the last step was survived."""
    return lines[max((at for at, line in enumerate(lines) if _PROGRESS.search(line)), default=0) :]


def _of_traceback(lines: list[str], starts: list[int], exception: str) -> ErrorLines:
    first = starts[-1]
    for earlier in reversed(starts[:-1]):
        if not any(map(_CHAINED.match, lines[max(first - 2, 0) : first])):
            break
        first = earlier
    end = next(at for at in range(starts[-1], len(lines)) if lines[at].strip() == exception)
    frames = [at for at in range(starts[-1], end) if lines[at].startswith('  File "')]
    place, source = [*lines[frames[-1] : end], ""][:2] if frames else ("", "")
    # Indented, so that a pattern for the start of a message does not take it for one.
    relevant = [*_statements(lines[first + 1 :]), source]
    # NCCL's exceptions give their reason on a later line.
    reasons = [line for before, line in zip(lines[end:], lines[end + 1 :]) if before == "Last error:"]
    return ErrorLines(relevant, exception, place, _shortened(lines[first : end + 4]), [exception, *reasons])


def _statements(lines: list[str]) -> list[str]:
    """Without frames, quoted source and warnings."""
    kept = (line for line in lines if line and (not line[0].isspace() or line.lstrip().startswith("what():")))
    return [line.strip() for line in kept if _EXCEPTION.match(line) or not (_DUMP.match(line) or _WARNING.search(line))]


def _without_ignored_exceptions(lines: list[str]) -> list[str]:
    """Destructors raise them while Python exits, after the one that counts."""
    kept, is_ignored = [], False
    for line in lines:
        if line.startswith("Exception ignored "):
            is_ignored = True
        elif not is_ignored:
            kept.append(line)
        elif not line.startswith((" ", TRACEBACK)):
            is_ignored = False
    return kept


def _crashed_thread(lines: list[str]) -> list[str]:
    """From what faulthandler prints."""
    starts = [at for at, line in enumerate(lines) if line.startswith("Current thread 0x")]
    if not starts:
        return []
    rest = lines[starts[-1] + 1 :]
    depth = next((at for at, line in enumerate(rest) if not line.startswith("  ")), len(rest))
    return ["Stack (most recent call first):", *rest[: min(depth, 8)]]


def _shortened(lines: list[str]) -> list[str]:
    return [line[:KEPT_CHARACTERS] for line in lines if line.strip(" ^~")][-KEPT_LINES:]
