"""What this login is allowed, and what becomes of its processes when it ends."""

from __future__ import annotations

import os
import pwd
import re
import resource
from typing import TypedDict

from clusterctl.node.deadlines import last_line, run_within
from clusterctl.node.refusal import Refusal
from clusterctl.node.system_files import read

_CAP_IPC_LOCK = 14
_LAST_SYSTEM_UID = 999
_MANAGER = ("org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager")
_SETTINGS = ("KillUserProcesses", "KillOnlyUsers", "KillExcludeUsers", "RemoveIPC")


class Memlock(TypedDict):
    limit: int | None  # None is no limit.


class Logind(TypedDict):
    """What it does to this login at a logout."""

    kills_processes: bool
    removes_ipc: bool


def memlock() -> Memlock:
    soft, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    held = re.search(r"CapEff:\s*(\w+)", read("/proc/self/status"))
    is_real_root = read("/proc/self/uid_map").split() == ["0", "0", "4294967295"]
    is_exempt = is_real_root and held and int(held[1], 16) >> _CAP_IPC_LOCK & 1
    return {"limit": None if is_exempt or soft == resource.RLIM_INFINITY else soft}


def logind(seconds: float) -> Logind | None:
    """Asked, not read from its files: they may have changed since it started."""
    if not re.search(r"/session-[^/]+\.scope", read("/proc/self/cgroup")):
        return None  # It does not manage this login.
    result = run_within(["busctl", "get-property", *_MANAGER, *_SETTINGS], seconds)
    if len(answers := result.out.splitlines()) != len(_SETTINGS):
        raise Refusal(f"logind does not tell its settings: {last_line(result.err)}", "Read /etc/systemd/logind.conf.")
    user = pwd.getpwuid(os.getuid()).pw_name
    only, spared = (re.findall(r'"([^"]*)"', answer) for answer in answers[1:3])
    is_spared = user in (spared or ["root"])
    lingers = os.path.exists(f"/var/lib/systemd/linger/{user}")
    return {
        "kills_processes": not is_spared and (user in only if only else answers[0] == "b true"),
        "removes_ipc": answers[3] == "b true" and os.getuid() > _LAST_SYSTEM_UID and not lingers,
    }
