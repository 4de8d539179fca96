"""The variables and limits of the login that launched a run, and how a process that cron or systemd starts gets them.

A login's variables may hold secrets. So only paths and well-known settings are stored, and for all others the login's
shell is run again, as sshd runs it.
"""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import re
import resource
import socket
import subprocess
import sys
from pathlib import Path
from typing import Collection, Mapping, TypedDict

from clusterctl.node.mount_table import is_on_network
from clusterctl.node.system_files import read

_SETTING = re.compile(
    r"HOME|USER|LOGNAME|LANG|LC_\w+|TZ|\w*PATH|\w+_VISIBLE_DEVICES|(NCCL|HCCL|GLOO|UCX|FI|OMP)_\w+|CLUSTERCTL_LAB\w*"
)
# They describe one login, or one shell.
_PASSING = re.compile(r"SSH_\w+|XDG_SESSION_\w+|MOTD_SHOWN|_|SHLVL|PWD|OLDPWD")
_LIMITS = ("AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "STACK")
_MARK = "clusterctl-variables "
_PRINT_VARIABLES = f"import json,os;print({_MARK!r}+json.dumps(dict(os.environ)))"
_SHELL_SECONDS = 60


class LoginState(TypedDict):
    names: list[str]  # Of all its variables.
    values: dict[str, str]
    limits: dict[str, list[int]]
    umask: int | None
    is_home_on_network: bool


def capture(secrets: Mapping[str, str]) -> LoginState:
    env = {name: value for name, value in os.environ.items() if not _PASSING.fullmatch(name) and name not in secrets}
    umask = re.search(r"Umask:\s*(\d+)", read("/proc/self/status"))  # os.umask would change it for other threads.
    return {
        "names": sorted(env),
        "values": storable(env, [secret for secret in secrets.values() if secret]),
        "limits": {name: list(resource.getrlimit(getattr(resource, f"RLIMIT_{name}"))) for name in _LIMITS},
        "umask": int(umask[1], 8) if umask else None,
        "is_home_on_network": is_on_network(str(Path.home())),
    }


def storable(env: Mapping[str, str], secrets: Collection[str] = ()) -> dict[str, str]:
    """A key may begin with a slash, so a path is known by its first folder."""

    def is_path(value: str) -> bool:
        return bool((top := re.match(r"/([^/:]+)", value)) and top[1] in folders)

    folders = os.listdir("/")
    return {
        name: value
        for name, value in env.items()
        if (_SETTING.fullmatch(name) or is_path(value)) and not any(secret in value for secret in secrets)
    }


def is_home_mounted(login: LoginState) -> bool:
    home = str(Path.home())
    return not login["is_home_on_network"] or (os.path.isdir(home) and is_on_network(home))


def restore(login: LoginState) -> list[str]:
    """Gives the variables and the limits that cannot be had again."""
    stored = dict(login["values"])
    if not os.path.isdir(stored.get("XDG_RUNTIME_DIR", "/")):  # Only a login that lingers has it at boot.
        del stored["XDG_RUNTIME_DIR"]
    found = {**_shells_variables({**os.environ, **stored}), **stored}
    os.environ.clear()
    os.environ.update({name: found[name] for name in login["names"] if name in found})
    if login["umask"] is not None:
        os.umask(login["umask"])
    lowered = [f"RLIMIT_{name}" for name, wanted in login["limits"].items() if not _set_limit(name, *wanted)]
    return [*(name for name in login["names"] if name not in found), *lowered]


def _shells_variables(env: dict[str, str]) -> dict[str, str]:
    """bash reads ~/.bashrc for a command only if it is the outermost shell, and its input is a socket."""
    given = {**env, "SHLVL": "0", "CLUSTERCTL_PYTHON": sys.executable, "CLUSTERCTL_PROGRAM": _PRINT_VARIABLES}
    line = 'exec "$CLUSTERCTL_PYTHON" -I -S -c "$CLUSTERCTL_PROGRAM"'
    ours, theirs = socket.socketpair()
    with ours, theirs, contextlib.suppress(OSError, KeyError, ValueError):
        # It is not read to its end, since a program that the shell leaves running would hold it open.
        shell = subprocess.Popen(
            [pwd.getpwuid(os.getuid()).pw_shell or "/bin/sh", "-c", line],
            stdin=theirs.fileno(),
            stdout=theirs.fileno(),
            stderr=subprocess.DEVNULL,
            env=given,
            cwd=env["HOME"] if os.path.isdir(env["HOME"]) else "/",
        )
        theirs.close()
        ours.shutdown(socket.SHUT_WR)
        ours.settimeout(_SHELL_SECONDS)
        try:
            for printed in ours.makefile(errors="replace"):
                if _MARK in printed:
                    return dict(json.loads(printed.partition(_MARK)[2]))
        finally:
            shell.kill()
            shell.wait()
    return env


def _set_limit(name: str, soft: int, hard: int) -> bool:
    """Whether the limit that counts is as it was."""
    limit = getattr(resource, f"RLIMIT_{name}")
    highest = resource.getrlimit(limit)[1]
    for pair in ((soft, hard), (soft, highest), (highest, highest)):
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(limit, pair)
            return pair[0] == soft
    return False
