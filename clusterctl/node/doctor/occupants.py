"""Who is using the node, and what earlier runs have left on it."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import time
from typing import Iterable, NamedTuple

from clusterctl.node import processes
from clusterctl.node.statedir import has_state
from clusterctl.node.system_files import names_in, read

# A command line is all that can be seen of another user's run. In release 0.1, container_init is called keeper.
_DAEMON = re.compile(r"/runs/([^/\0]+)/node\.pyz\0(supervisor|container_init|keeper)\0")
_EXTENSIONS = ("~/.cache/torch_extensions", "~/clusterctl/container-home/.cache/torch_extensions")
# With a shared home, another node may be the one that is compiling.
_LONGEST_BUILD_SECONDS = 30 * 60


class _Daemon(NamedTuple):
    pid: int
    run: str
    role: str


def _pids() -> list[str]:
    return [name for name in names_in("/proc") if name.isdigit()]


def _daemons() -> list[_Daemon]:
    found = ((pid, _DAEMON.search(read(f"/proc/{pid}/cmdline"))) for pid in _pids())
    return [_Daemon(int(pid), match[1], match[2]) for pid, match in found if match]


def live_runs() -> list[str]:
    """Every user's, but for those that wait in the queue."""
    # A loopback lab's node is only a home folder, which no other user's run shares.
    daemons = [] if "CLUSTERCTL_LAB_NODE" in os.environ else _daemons()
    runs = {each.run for each in daemons if each.role == "supervisor" and _belongs_to_another_user(each.pid)}
    if has_state():
        from clusterctl.node.run.record.live_runs import live_runs  # A node that has had no run is spared it.

        runs.update(live_runs())
    from clusterctl.node.run.slots import leases

    # /proc may hide other users' processes, and their ranks may have outlived their supervisor.
    entries = leases.entries()
    runs.update(entry["run"] for entry in entries if not entry["is_mine"])
    return sorted(runs - {entry["run"] for entry in entries if entry["ticket"] and not entry["slots"]})


def _belongs_to_another_user(pid: int) -> bool:
    """Another user's, and not inside some container that is a node of its own."""
    status = read(f"/proc/{pid}/status")
    owner = re.search(r"(?m)^Uid:\s+(\d+)", status)
    return bool(owner and int(owner[1]) != os.getuid() and not re.search(r"(?m)^NSpid:\s+\d+[ \t]+\d", status))


def runs_by_process() -> dict[int, str]:
    table = processes.living()
    return {pid: each.run for each in _daemons() for pid in processes.descendants([each.pid], table)}


def is_running(program: str) -> bool:
    return any(read(f"/proc/{pid}/comm") == program[:15] for pid in _pids())


def leftovers() -> dict[str, list[int]]:
    """The processes of each of this login's runs that has no supervisor any more."""
    if not has_state():
        return {}
    from clusterctl.node.run.record.folder import RunFolder

    left: dict[str, list[int]] = {}
    for pid, env in processes.environments({}).items():
        if run := env.get("CLUSTERCTL_RUN"):
            folder = RunFolder.of(run)
            spec = None if folder.is_alive("supervisor") else folder.find_spec()
            if spec and spec["plan"]["node"] == env.get("CLUSTERCTL_NODE") and os.path.exists(f"/proc/{pid}"):
                left.setdefault(run, []).append(pid)
    return left


def stale_locks(more_folders: Iterable[str]) -> dict[str, float]:
    """The age of each lock that torch took to build an extension, and that no build is holding."""
    ages = {}
    for folder in filter(None, (*_EXTENSIONS, os.environ.get("TORCH_EXTENSIONS_DIR"), *more_folders)):
        root = glob.escape(os.path.expanduser(folder))
        for lock in (*glob.glob(f"{root}/*/lock"), *glob.glob(f"{root}/*/*/lock")):
            with contextlib.suppress(FileNotFoundError):
                ages[lock] = time.time() - os.stat(lock).st_mtime
    old = {lock: age for lock, age in ages.items() if age > _LONGEST_BUILD_SECONDS}
    return {} if old and is_running("ninja") else old
