"""Telling apart the ranks whose output a launcher has mixed into one stream."""

from __future__ import annotations

import re
import signal
from typing import NamedTuple, Sequence

from clusterctl.node.run.diagnosis.error_lines import RANK_PREFIX, TRACEBACK, cleaned

_TORCHRUN_ENTRY = re.compile(r"^ +rank +: (\d{1,6}) \(local_rank: \d+\)\n +exitcode +: (-?\d{1,3})\b", re.MULTILINE)
_DEEPSPEED_CODE = re.compile(r"exits with return code = (-?\d{1,3})$", re.MULTILINE)
_ACCELERATE_ERROR = re.compile(r"accelerate/commands/launch\.py.*CalledProcessError: .*non-zero exit status", re.DOTALL)
_LAUNCHERS_OWN = re.compile(r"torch/distributed/(?:elastic/\S+|run\.py:\d+)\]|\[launch\.py:\d+:sigkill_handler\]")


class Ending(NamedTuple):
    rank: int | None
    code: int
    tail: list[str]


def endings(tail: Sequence[str], code: int) -> list[Ending]:
    """Of each rank that the output shows to have failed, or else of the launcher as a whole."""
    lines = _before_accelerates_error(cleaned(tail))
    text = "\n".join(lines)
    # torchrun names last the failure that it saw first.
    codes = {int(rank): int(status) for rank, status in reversed(_TORCHRUN_ENTRY.findall(text))}
    by_rank: dict[int, list[str]] = {}
    unmarked = []
    for line in _before_summary(lines):
        if marked := RANK_PREFIX.match(line):
            by_rank.setdefault(int(marked[1]), []).append(line)
        elif not _LAUNCHERS_OWN.search(line):
            unmarked.append(line)
    # torch puts the rank before a traceback only when the exception is uncaught.
    raised = {rank: own for rank, own in by_rank.items() if any(line.endswith(TRACEBACK) for line in own)}
    found = [Ending(rank, 1, own) for rank, own in raised.items()]
    for at, (rank, status) in enumerate(codes.items()):
        if rank not in raised and (at == 0 or status != -signal.SIGTERM):
            found.append(Ending(rank, status, by_rank.get(rank, []) + unmarked))
    deepspeed_codes = [int(status) for status in _DEEPSPEED_CODE.findall(text)]
    if deepspeed_codes and (deepspeed_codes[0] < 0 or not found):
        found.append(Ending(None, deepspeed_codes[0], unmarked))
    return found or [Ending(None, code, lines)]


def _before_accelerates_error(lines: list[str]) -> list[str]:
    """After one process has failed, `accelerate launch` raises an exception that only repeats its status."""
    start = max((at for at, line in enumerate(lines) if line == TRACEBACK), default=0)
    return lines[:start] if _ACCELERATE_ERROR.search("\n".join(lines[start:])) else lines


def _before_summary(lines: list[str]) -> list[str]:
    ends = [at for at, line in enumerate(lines) if line.endswith(".ChildFailedError:")]
    if not ends:
        return lines
    return lines[: max((at for at in range(ends[0]) if lines[at] == TRACEBACK), default=ends[0])]
