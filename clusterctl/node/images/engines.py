"""What a node's container engine can do, and what it has to offer a container."""

from __future__ import annotations

import contextlib
import getpass
import glob
import json
import os
import re
import resource
import shutil
from pathlib import Path
from typing import TypedDict

from clusterctl.node.accelerators import imex_channel
from clusterctl.node.run.workers.containers import ask_engine
from clusterctl.node.system_files import read

ENGINES = ("docker", "podman")
UNLIMITED = -1

_CAP_SYS_RESOURCE = 24
_HARDWARE = (
    "/dev/nvidia*", "/dev/kfd", "/dev/dri/*", "/dev/davinci*", "/dev/devmm_svm", "/dev/hisi_hdc", "/dev/infiniband/*",
    "/dev/gdrdrv",
)  # fmt: skip
# What Ascend's own container runtime would mount. CANN itself belongs to the image.
_ASCEND_DRIVER = (
    "/usr/local/Ascend/driver", "/usr/local/Ascend/add-ons", "/usr/local/dcmi", "/usr/local/bin/npu-smi",
    "/usr/local/sbin/npu-smi", "/etc/ascend_install.info", "/etc/hccn.conf",
)  # fmt: skip


class Engine(TypedDict):
    """With a `problem` it cannot be used. The limits are the highest that it can give, or None if unknown."""

    name: str
    program: str
    problem: str
    fix: str
    version: list[int]
    rootless: bool
    store: str
    machine: str
    login: str
    uid: int
    gid: int
    groups: list[int]
    home: str
    memlock: int | None
    stack: int | None
    ceilings: dict[str, int]  # On limits that the engine would by itself raise too far.
    devices: dict[str, int]  # The group of each.
    nvidia_files: dict[str, str]  # By index and by UUID.
    nvidia_hook: bool
    nvidia_cdi: bool
    ascend_driver: list[str]


def survey_engine(engine: str | None) -> Engine:
    """The named engine, or else the first that this login can use."""
    fix = "Run: clusterctl bootstrap -e clusterctl_docker=true" if engine != "podman" else "Install it."
    host = _host(engine or ENGINES[0], f"has no {engine or ' or '.join(ENGINES)}", fix)
    installed = []
    for name in [engine] if engine else ENGINES:
        if program := shutil.which(name):
            installed.append(_with_engine_info(host.copy(), name, program))
            if not installed[-1]["problem"]:
                return installed[-1]
    return installed[0] if installed else host


def _host(name: str, problem: str, fix: str) -> Engine:
    paths = [path for pattern in _HARDWARE for path in sorted(glob.glob(pattern))]
    paths += filter(None, [imex_channel()])
    specs = glob.glob("/etc/cdi/*") + glob.glob("/var/run/cdi/*")
    return {
        "name": name, "program": name, "problem": problem, "fix": fix, "version": [], "rootless": False, "store": "",
        "machine": os.uname().machine,
        "login": getpass.getuser(), "uid": os.getuid(), "gid": os.getgid(), "groups": sorted(os.getgroups()),
        "home": os.path.expanduser("~"), "memlock": UNLIMITED, "stack": UNLIMITED, "ceilings": {},
        "devices": {path: os.stat(path).st_gid for path in paths if Path(path).is_char_device()},
        "nvidia_files": _nvidia_files(),
        "nvidia_hook": bool(shutil.which("nvidia-container-runtime-hook")),
        "nvidia_cdi": any("nvidia.com/gpu" in read(spec) for spec in specs),
        "ascend_driver": [path for path in _ASCEND_DRIVER if os.path.exists(path)],
    }  # fmt: skip


def _with_engine_info(engine: Engine, name: str, program: str) -> Engine:
    engine["name"], engine["program"] = name, program
    status, output, complaint = ask_engine([program, "info", "--format", "{{json .}}"])
    info = {}
    with contextlib.suppress(ValueError):
        info = json.loads(output)
    # Some versions of Docker exit with 0 when there is no daemon.
    if status or not info or info.get("ServerErrors"):
        message = " ".join(info.get("ServerErrors") or complaint.strip().splitlines()[-1:])
        engine["problem"], engine["fix"] = _problem_and_fix(name, message, engine["login"])
        return engine
    if "host" in info:  # Also where `docker` is podman's stand-in for it.
        engine["name"], engine["store"] = "podman", info["store"]["graphRoot"]
        engine["rootless"], version = engine["uid"] != 0, info["version"]["Version"]
    else:
        engine["store"], version = info.get("DockerRootDir", ""), info.get("ServerVersion", "")
        engine["rootless"] = "name=rootless" in (info.get("SecurityOptions") or ())
    engine["problem"] = engine["fix"] = ""
    engine["version"] = [int(number) for number in re.findall(r"\d+", version)[:2]]
    if engine["rootless"] or not _root_can_raise_limits():
        # podman has our limits. A daemon's are its own.
        is_ours = engine["name"] == "podman"
        engine["memlock"] = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] if is_ours else None
        engine["stack"] = resource.getrlimit(resource.RLIMIT_STACK)[1]
        if is_ours and not engine["rootless"]:
            kinds = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
            engine["ceilings"] = {limit: resource.getrlimit(kind)[1] for limit, kind in kinds.items()}
    return engine


def _problem_and_fix(name: str, message: str, login: str) -> tuple[str, str]:
    if name == "docker" and "permission denied" in message.lower():
        fix = f"Run 'clusterctl bootstrap -e clusterctl_docker=true', or there: sudo usermod -aG docker {login}"
        return f"{login} is not allowed to use docker", fix
    if name == "docker" and "daemon" in message.lower():
        return "the Docker daemon is not running", "Start it there: sudo systemctl enable --now docker"
    return f"{name} does not work: {message}", f"Run '{name} info' there, and mend what it reports."


def _root_can_raise_limits() -> bool:
    """It cannot on a node that is itself a container."""
    bound = re.search(r"CapBnd:\s*(\w+)", read("/proc/1/status") or read("/proc/self/status"))
    is_real_root = read("/proc/self/uid_map").split() in ([], ["0", "0", "4294967295"])
    return bool(is_real_root and bound and int(bound[1], 16) >> _CAP_SYS_RESOURCE & 1)


def _nvidia_files() -> dict[str, str]:
    """A GPU's index follows its PCI address. The number of its device file need not."""
    files = {}
    for index, path in enumerate(sorted(glob.glob("/proc/driver/nvidia/gpus/*/information"))):
        facts = dict(re.findall(r"(GPU UUID|Device Minor):\s*(\S+)", read(path)))
        files[str(index)] = files[facts.get("GPU UUID", "")] = f"/dev/nvidia{facts.get('Device Minor')}"
    return files
