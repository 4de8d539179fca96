"""Taking the Python stacks of a hung attempt's ranks, which ends them: faulthandler prints one on SIGABRT."""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import os
import re
import resource
import signal
import time
from typing import Callable, List, Mapping, NamedTuple

from clusterctl.node import processes
from clusterctl.node.run.model import rank_sets
from clusterctl.node.run.model.causes import StackGroup
from clusterctl.node.system_files import link_name, read

_TOTAL_SECONDS = 5.0
_DUMP_SECONDS = 2.0
_POLL_SECONDS = 0.05
_MAX_FRAMES = 40
_STATES = {"T": "stopped", "t": "stopped", "D": "blocked"}
_LAUNCHER = re.compile(r"torchrun|deepspeed(\.launcher\.\w+)?|accelerate|torch\.distributed\.(run|launch)")
_THREAD = re.compile(r"[Tt]hread 0x[0-9a-f]+ .*\(most recent call first\):")
_FRAME = re.compile(r'File "(.*)", line (\S+) in (.*)')

TailOf = Callable[[int], List[str]]


class Rank(NamedTuple):
    rank: int
    pid: int
    state: str | None


class Suspended(NamedTuple):
    ranks: list[Rank]
    launchers: list[int]


def suspend(marks: Mapping[str, str]) -> Suspended:
    """Launchers are stopped too: at the first rank's death, they would end the others."""
    environments = processes.environments(dict(marks))
    parents = {process.pid: process.parent for process in processes.living() if process.pid in environments}
    commands = {pid: read(f"/proc/{pid}/cmdline").split("\0") for pid in parents}
    users = {pid for pid in parents if not any(word.endswith("node.pyz") for word in commands[pid][:6])}

    def ancestors(pid: int) -> list[int]:
        return [parents[pid], *ancestors(parents[pid])] if parents[pid] in parents else []

    found: dict[int, int] = {}
    for pid in sorted(users, key=lambda pid: (not _is_python(pid), len(ancestors(pid)), pid)):
        env = environments[pid]
        is_launcher = any(_LAUNCHER.fullmatch(os.path.basename(word)) for word in commands[pid][:4])
        if "LOCAL_RANK" in env and re.fullmatch(r"[0-9]{1,6}", env.get("RANK", "")) and not is_launcher:
            found.setdefault(int(env["RANK"]), pid)
    ranks = [Rank(rank, pid, _STATES.get(_state(pid))) for rank, pid in sorted(found.items())]
    launchers = sorted(
        {ancestor for pid in found.values() for ancestor in ancestors(pid)} & users - set(found.values())
    )
    processes.send_signal([*launchers, *found.values()], signal.SIGSTOP)
    return Suspended(ranks, launchers)


def dump(suspended: Suspended, tail_of: TailOf) -> list[StackGroup]:
    deadline = time.monotonic() + _TOTAL_SECONDS
    try:
        time.sleep(_POLL_SECONDS)
        # A rank that was merely reading a file has stopped by now.
        is_blocked = {rank for rank, pid, _ in suspended.ranks if _state(pid) == "D"}
        by_stream: dict[str, list[Rank]] = {}
        for each in suspended.ranks:
            if _handles_abort(each.pid) and _is_python(each.pid):
                by_stream.setdefault(link_name(f"/proc/{each.pid}/fd/2"), []).append(each)
        stacks: dict[int, list[str]] = {}
        for batch in itertools.zip_longest(*by_stream.values()):
            if time.monotonic() < deadline:
                stacks.update(_dumps(list(filter(None, batch)), tail_of, deadline))
    finally:
        processes.send_signal([*(each.pid for each in suspended.ranks), *suspended.launchers], signal.SIGCONT)
    groups: dict[tuple[str | None, tuple[str, ...]], list[int]] = {}
    for rank, _, state in suspended.ranks:
        state = None if state == "blocked" and rank not in is_blocked else state
        if state or stacks.get(rank):
            groups.setdefault((state, tuple(stacks.get(rank, ()))), []).append(rank)
    return [
        {"ranks": rank_sets.written(rank_sets.of(ranks)), "state": state, "frames": list(frames)}
        for (state, frames), ranks in groups.items()
    ]


def _dumps(ranks: list[Rank], tail_of: TailOf, deadline: float) -> dict[int, list[str]]:
    before = {each.rank: _main_thread(tail_of(each.rank)) for each in ranks}
    for each in ranks:
        _abort(each.pid)
    deadline = min(deadline, time.monotonic() + _DUMP_SECONDS)
    # faulthandler gives up its handler before it prints, so only the process's end shows that all is printed.
    while any(_state(each.pid) not in "ZX" and read(f"/proc/{each.pid}/cmdline") for each in ranks):
        if time.monotonic() > deadline:
            break
        time.sleep(_POLL_SECONDS)
    after = {each.rank: _main_thread(tail_of(each.rank)) for each in ranks}
    return {rank: _frames(thread[1]) for rank, thread in after.items() if thread != before[rank]}


def _abort(pid: int) -> None:
    for core_bytes in (0, 1):  # Where cores are piped to a program, 0 is ignored and only 1 prevents them.
        with contextlib.suppress(OSError, ValueError):
            resource.prlimit(pid, resource.RLIMIT_CORE, (core_bytes, resource.prlimit(pid, resource.RLIMIT_CORE)[1]))
    # To the main thread, which would otherwise move on while another one printed.
    to_thread = getattr(ctypes.CDLL(None), "tgkill", None)
    if not to_thread or to_thread(pid, pid, int(signal.SIGABRT)) != 0:
        processes.send_signal([pid], signal.SIGABRT)
    processes.send_signal([pid], signal.SIGCONT)


def _main_thread(tail: list[str]) -> tuple[int, list[str]]:
    """It is printed last. The count of threads tells a new dump from an equal one before it."""
    starts = [at for at, line in enumerate(tail) if _THREAD.search(line)]
    if not starts:
        return 0, []
    return len(starts), [tail[starts[-1]], *itertools.takewhile(_FRAME.search, tail[starts[-1] + 1 :])]


def _frames(lines: list[str]) -> list[str]:
    """Without the folders that differ from node to node."""
    frames = []
    for path, line, function in (match.groups() for match in map(_FRAME.search, lines) if match):
        in_library = re.search(r".*/(?:(?:site|dist)-packages|lib/python[\d.]+)/(.*)", path)
        frames.append(f"{in_library[1] if in_library else os.path.basename(path)}:{line} in {function}"[:200])
    return frames[:_MAX_FRAMES]


def _state(pid: int) -> str:
    return read(f"/proc/{pid}/stat").rpartition(") ")[2][:1] or "X"


def _is_python(pid: int) -> bool:
    return link_name(f"/proc/{pid}/exe").startswith(("python", "platform-python"))


def _handles_abort(pid: int) -> bool:
    caught = re.search(r"SigCgt:\s*([0-9a-f]+)", read(f"/proc/{pid}/status"))
    return bool(caught and int(caught[1], 16) >> (signal.SIGABRT - 1) & 1)
