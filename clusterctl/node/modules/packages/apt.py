"""The `apt` and `pip` modules."""

from __future__ import annotations

import re
import shlex
import time
from typing import Literal

from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_QUIET_APT = {"DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8"}
_KEEP_CONFIGURATION = ["-o", "Dpkg::Options::=--force-confdef", "-o", "Dpkg::Options::=--force-confold"]
_PACKAGE_NAME = re.compile(r"[a-z0-9][a-z0-9.+-]+(:[a-z0-9-]+)?")


@module({"package": "name", "pkg": "name"})
def apt(
    task: Task,
    *,
    name: list[str],
    state: Literal["present"] = "present",
    update_cache: bool = False,
    install_recommends: bool | None = None,
    lock_timeout: int = 60,
) -> Result:
    """Install Debian packages."""
    for package in name:
        if not _PACKAGE_NAME.fullmatch(package):
            raise Failed(f"'{package}' is not a plain package name; versions and wildcards are not supported")
    if update_cache and not task.check:
        _apt_get(task, ["update"], lock_timeout)
    missing = [package for package in name if not _is_installed(task, package)]
    if not missing or task.check:
        return {"changed": bool(missing)}
    recommends = {True: ["--install-recommends"], False: ["--no-install-recommends"], None: []}[install_recommends]
    return {
        "changed": True,
        **_apt_get(task, ["install", *_KEEP_CONFIGURATION, *recommends, *missing], lock_timeout),
    }


def _is_installed(task: Task, package: str) -> bool:
    return task.run(["dpkg-query", "-W", "-f", "${db:Status-Status}\\n", package]).stdout.split()[:1] == ["installed"]


def _apt_get(task: Task, arguments: list[str], lock_timeout: int) -> Result:
    # Without Error-Mode, an update that reached no mirror exits 0.
    argv = ["apt-get", "-q", "-y", "-o", "APT::Update::Error-Mode=any", *arguments]
    deadline = time.monotonic() + lock_timeout
    while True:
        try:
            done = task.run_or_fail(argv, **_QUIET_APT)
            return {"stdout": done.stdout, "stderr": done.stderr}
        except Failed as failure:
            # apt's own DPkg::Lock::Timeout does not cover the lock on its lists.
            if "Could not get lock" not in failure.values["stderr"] or time.monotonic() > deadline:
                raise
        time.sleep(1)


@module()
def pip(
    task: Task,
    *,
    name: list[str],
    virtualenv: str,
    virtualenv_command: str = "virtualenv",
    state: Literal["present"] = "present",
    extra_args: str = "",
) -> Result:
    """Install Python packages into a virtual environment, making it if it is missing."""
    name = rejoin_requirements(name)
    environment = task.path(virtualenv).absolute()
    is_new = not (environment / "bin" / "activate").exists()
    if task.check:
        return {"changed": is_new or not _satisfied(task, str(environment / "bin" / "python"), name)}
    if is_new:
        task.run_or_fail([*shlex.split(virtualenv_command), str(environment)])
    install = [str(environment / "bin" / "python"), "-m", "pip", "install", *shlex.split(extra_args), *name]
    done = task.run_or_fail(install, PIP_DISABLE_PIP_VERSION_CHECK="1")
    return {
        "changed": is_new or "Successfully installed" in done.stdout,
        "stdout": done.stdout,
        "stderr": done.stderr,
    }


def rejoin_requirements(pieces: list[str]) -> list[str]:
    """A list given as one string was split at every comma, also within `torch>=2,<3` and `a[b,c]`."""
    whole: list[str] = []
    for piece in map(str.strip, pieces):
        if whole and (piece.startswith(("<", ">", "==", "!=", "~=")) or whole[-1].count("[") > whole[-1].count("]")):
            whole[-1] += f",{piece}"
        else:
            whole.append(piece)
    return whole


def _satisfied(task: Task, python: str, requirements: list[str]) -> bool:
    dry_run = [python, "-m", "pip", "install", "--no-index", "--dry-run", *requirements]
    done = task.run(dry_run, PIP_DISABLE_PIP_VERSION_CHECK="1")
    return done.returncode == 0 and "Would install" not in done.stdout
