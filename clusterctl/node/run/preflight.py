"""What a launch needs to know about a node, and what it checks there before any rank starts."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

from clusterctl.node import network
from clusterctl.node.accelerators import count_accelerators
from clusterctl.node.refusal import Refusal

BOOTSTRAP_PYTHON = "~/clusterctl/envs/default/bin/python"
UNFINISHED_MARK = "~/clusterctl/envs/default.unfinished"
_INTERFACE_VARIABLES = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")
_FIND_MODULES = "import importlib.util as u,sys;print(*[m for m in sys.argv[1:] if not u.find_spec(m)])"


class Survey(TypedDict):
    whereabouts: network.Whereabouts
    accelerators: int
    python: str
    work_root: str
    workdir: str | None
    path: str
    preset: list[str]


def survey(python: str | None, work_root: str, workdir: str | None, count_slots: bool) -> Survey:
    return {
        "whereabouts": network.whereabouts(),
        "accelerators": count_accelerators() if count_slots else 0,
        "python": _locate_python(python),
        "work_root": os.path.expanduser(work_root),
        "workdir": workdir and str(Path.home() / os.path.expanduser(workdir)),
        "path": os.environ.get("PATH", os.defpath),
        "preset": _preset_variables(),
    }


def _locate_python(wanted: str | None) -> str:
    if wanted is None:
        bootstrapped = os.path.expanduser(BOOTSTRAP_PYTHON)
        is_whole = os.path.exists(bootstrapped) and not os.path.exists(os.path.expanduser(UNFINISHED_MARK))
        return bootstrapped if is_whole else shutil.which("python3") or sys.executable
    return str(Path.home() / os.path.expanduser(wanted)) if "/" in wanted else shutil.which(wanted) or wanted


def _preset_variables() -> list[str]:
    """Those that we would set, but that the user has already chosen on this node."""
    preset = [name for name in (*_INTERFACE_VARIABLES, "OMP_NUM_THREADS") if name in os.environ]
    for file in (os.environ.get("NCCL_CONF_FILE", "~/.nccl.conf"), "/etc/nccl.conf"):
        try:
            if re.search(rb"(?m)^NCCL_SOCKET_IFNAME=", Path(file).expanduser().read_bytes()):
                preset.append("NCCL_SOCKET_IFNAME")
        except OSError:
            continue
    return preset


class Needs(TypedDict):
    """`python` is None if the job does not use it. `script` and `program` are None if they come with the sync."""

    python: str | None
    modules: list[str]
    workdir: str | None
    script: str | None
    program: str | None
    env: dict[str, str]


def check(needs: Needs) -> None:
    if needs["workdir"] and not os.path.isdir(needs["workdir"]):
        raise Refusal(f"the workdir {needs['workdir']} does not exist", "Create it, or use 'sync' to send your code.")
    if needs["python"]:
        _check_python(needs["python"], needs["modules"], needs["env"])
    if needs["script"] and not os.path.isfile(needs["script"]):
        raise Refusal(f"the script {needs['script']} does not exist", "Put it there, or use 'sync' to send your code.")
    if needs["program"] and not shutil.which(needs["program"], path=needs["env"]["PATH"]):
        fix = "Install it there, or give its path in the job's 'command': ./NAME for a file of your own code."
        raise Refusal(f"the program {needs['program']} is missing or not executable", fix)


def _check_python(python: str, modules: list[str], env: dict[str, str]) -> None:
    fix = "Run 'clusterctl bootstrap', or name another interpreter with 'python:' in the job."
    if not shutil.which(python):
        raise Refusal(f"the Python {python} does not exist", fix)
    if modules:
        argv = [python, "-c", _FIND_MODULES, *modules]
        found = subprocess.run(argv, env={**os.environ, **env}, cwd="/", capture_output=True, errors="replace")
        if found.returncode != 0:
            raise Refusal(f"the Python {python} does not work: {found.stderr.strip()[-300:]}", fix)
        if absent := [module for module in modules if module in found.stdout.split()]:
            raise Refusal(f"the Python {python} has no {' or '.join(absent)}", fix)
