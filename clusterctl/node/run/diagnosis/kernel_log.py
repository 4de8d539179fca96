"""The kernel's log, where this user may read it, and its counts of OOM kills."""

from __future__ import annotations

import contextlib
import re
from typing import NamedTuple

from clusterctl.node import system_files
from clusterctl.node.deadlines import TimedOut, run_within

_READERS = (("dmesg",), ("journalctl", "--dmesg", "--quiet", "--no-pager", "--output=short-monotonic", "--lines=5000"))
_ENTRY = re.compile(r"^\[ *(\d+\.\d+)\](?:\[ *[TC]\d+\])? (?:\S+ kernel: )?(.*)", re.MULTILINE)
_FIRST_PID_NAMESPACE = "pid:[4026531836]"
_SECONDS = 5


class Entry(NamedTuple):
    stamp: float  # Seconds since boot, on a clock that drifts from the monotonic one.
    text: str


class OomKills(NamedTuple):
    """Counts since boot. None where there is none to read."""

    on_node: int | None
    in_cgroup: int | None  # Ours, with all below it.


def read() -> list[Entry] | None:
    """None if it cannot be read. A status is no guide, since the supervisor reaps every child."""
    for argv in _READERS:
        with contextlib.suppress(OSError, TimedOut):
            if entries := _ENTRY.findall(run_within(argv, _SECONDS).out):
                return [Entry(float(stamp), text) for stamp, text in entries]
    return None


def has_our_pids() -> bool:
    """In a container, the log's process ids are the host's."""
    return system_files.link_name("/proc/self/ns/pid") == _FIRST_PID_NAMESPACE


def oom_kills() -> OomKills:
    cgroup = _value("/proc/self/cgroup", r"0::(.*)")
    counts = (_value(path, r"oom_kill (\d+)") for path in ("/proc/vmstat", f"/sys/fs/cgroup{cgroup}/memory.events"))
    return OomKills(*(None if count is None else int(count) for count in counts))


def _value(path: str, line: str) -> str | None:
    match = re.search(f"^{line}$", system_files.read(path), re.MULTILINE)
    return match[1] if match else None
