"""What a node has for training, as bootstrap reports it."""

from __future__ import annotations

import os
import re
from collections import Counter
from typing import TypedDict

from clusterctl.node.accelerators import find_accelerators
from clusterctl.node.deadlines import TimedOut, run_within
from clusterctl.node.mount_table import Mount, current_mounts
from clusterctl.node.refusal import Refusal
from clusterctl.node.system_files import assignments, names_in, read

_TIMEOUT = 10
_NOT_STORAGE = ("fuse.lxcfs", "fuse.portal", "fuse.gvfsd-fuse", "fuse.snapfuse", "nfsd")


class Equipment(TypedDict):
    system: str
    accelerators: str | None
    driver: str | None
    container_engines: list[str]
    nvidia_toolkit: str | None
    mpi: str | None
    infiniband: list[str]
    environments: list[str]
    mounts: dict[str, str]  # Of shared storage: the kind, by path.


def equipment() -> Equipment:
    system = os.uname()
    name = assignments(read("/etc/os-release")).get("PRETTY_NAME") or f"{system.sysname} {system.release}"
    engines = (_named_version(engine, _output(engine, "--version")) for engine in ("docker", "podman"))
    return {
        "system": f"{name}, {system.machine}",
        "accelerators": _accelerators(),
        "driver": _driver(),
        "container_engines": [engine for engine in engines if engine],
        "nvidia_toolkit": _named_version("NVIDIA Container Toolkit", _output("nvidia-ctk", "--version")),
        "mpi": _mpi(),
        "infiniband": names_in("/sys/class/infiniband"),
        "environments": _environments(os.path.expanduser("~/clusterctl/envs")),
        "mounts": {mount.path: mount.kind for mount in current_mounts() if _is_storage(mount)},
    }


def _output(*argv: str) -> str:
    try:
        result = run_within(argv, _TIMEOUT)
    except (OSError, TimedOut):
        return ""
    return result.out if result.status == 0 else ""


def _named_version(name: str, text: str) -> str | None:
    version = re.search(r"\d+(\.\d+)+", text)
    return f"{name} {version[0]}" if version else None


def _accelerators() -> str | None:
    try:
        found = find_accelerators()
    except Refusal as refusal:
        return f"unknown: {refusal.problem}"
    listing = _output("nvidia-smi", "-L") if found["kind"] == "nvidia" else ""
    models = re.findall(r"^GPU \d+: (.*?)(?: \(UUID.*)?$", listing, re.MULTILINE) or [found["kind"]] * len(found["ids"])
    return ", ".join(f"{number} x {model}" for model, number in Counter(models).items()) or None


def _driver() -> str | None:
    """The one that is loaded, which after an upgrade is not the one on disk."""
    versions = {
        "NVIDIA": read("/sys/module/nvidia/version") or read("/proc/driver/nvidia/version"),
        "amdgpu": read("/sys/module/amdgpu/version"),
        "Ascend": assignments(read("/usr/local/Ascend/driver/version.info")).get("Version", ""),
    }
    return ", ".join(filter(None, (_named_version(name, text) for name, text in versions.items()))) or None


def _mpi() -> str | None:
    text = _output("mpirun", "--version") or _output("/usr/lib64/openmpi/bin/mpirun", "--version")
    name = "Open MPI" if re.search("Open ?(MPI|RTE)", text) else "Intel MPI" if "Intel" in text else "MPI"
    return _named_version(name, text)


def _environments(folder: str) -> list[str]:
    names = names_in(folder)
    return [
        f"{name} (unfinished)" if f"{name}.unfinished" in names else name
        for name in names
        if not name.startswith(".") and os.path.isdir(os.path.join(folder, name))
    ]


def _is_storage(mount: Mount) -> bool:
    return mount.source == "mountpoint-s3" or (mount.is_remote and mount.kind not in _NOT_STORAGE)
