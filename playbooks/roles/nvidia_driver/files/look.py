"""Says what NVIDIA driver this node has, and whether it works. It needs no root."""

from __future__ import annotations

import glob
import json
import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

LIBRARIES = ("/usr/lib/*-linux-gnu/libnvidia-ml.so.1", "/usr/lib64/libnvidia-ml.so.1")
LOCK_FILES = ("/etc/dnf/plugins/versionlock.list", "/etc/dnf/versionlock.toml")
OUR_RPM_SOURCE = "/etc/yum.repos.d/clusterctl-cuda.repo"
DRIVER_PACKAGE = re.compile(r"nvidia|cuda|nvsdm|libnv|libxnvctrl")
FABRIC_MANAGER = re.compile(r"nvidia-fabric-?manager(-\d+)?$")


class Package(NamedTuple):
    name: str
    version: str  # NVIDIA's own part of it.
    is_held: bool
    is_finished: bool


def run(*argv: str) -> tuple[bool, str]:
    try:
        done = subprocess.run(argv, capture_output=True, errors="replace", timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        return False, str(error)
    return done.returncode == 0, (done.stdout or done.stderr).strip()


def text_of(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""


def packages(family: str) -> list[Package]:
    if family == "Debian":
        worked, listing = run("dpkg-query", "-Wf", "${Package} ${Version} ${Status}\n")
    else:
        worked, listing = run("rpm", "-qa", "--qf", "%{NAME} %{VERSION} install ok installed\n")
    locks = "\n".join(map(text_of, LOCK_FILES))
    found = []
    for words in map(str.split, listing.splitlines() if worked else []):
        if len(words) == 5 and DRIVER_PACKAGE.search(words[0]) and words[4] not in ("not-installed", "config-files"):
            name, version, selection, _, status = words
            is_locked = re.search(rf'^{re.escape(name)}-\d+:|name = "{re.escape(name)}"', locks, re.MULTILINE)
            own_version = version.rpartition(":")[2].partition("-")[0]
            found.append(Package(name, own_version, selection == "hold" or bool(is_locked), status == "installed"))
    return found


def booted_at() -> float:
    """When init started, which also holds for a node that shares its kernel."""
    kernel = re.search(r"^btime (\d+)", text_of("/proc/stat"), re.MULTILINE)
    init = text_of("/proc/1/stat").rpartition(")")[2].split()
    return int(kernel[1]) + (int(init[19]) / os.sysconf("SC_CLK_TCK") if init else 0) if kernel else 0


def lacks_persistence() -> bool:
    """Whoever masked the daemon wants it off."""
    modes = run("nvidia-smi", "--query-gpu=persistence_mode", "--format=csv,noheader")[1].split()
    return "Disabled" in modes and not run("systemctl", "is-enabled", "nvidia-persistenced")[1].startswith("masked")


def look(family: str) -> dict[str, object]:
    works, output = run("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader")
    output = output.partition("\n")[0]
    libraries = [os.path.realpath(path) for each in LIBRARIES for path in glob.glob(each) if os.path.exists(path)]
    version = output if works else libraries[0].partition(".so.")[2] if libraries else ""
    installed = packages(family)
    parts = [package for package in installed if package.version == version]
    managers = [package for package in installed if FABRIC_MANAGER.match(package.name) and package.is_finished]
    loaded = text_of("/sys/module/nvidia/version")
    is_new = any(os.stat(library).st_ctime > booted_at() for library in libraries)
    return {
        "version": version,
        "works": works,
        "complaint": "" if works else output,
        "packages": [package.name for package in installed if package.is_finished],
        "is_chosen": os.path.exists(OUR_RPM_SOURCE) or any("driver-pinning" in package.name for package in installed),
        "is_packaged": any(package not in managers for package in parts),
        "needs_reboot": not works and bool(version) and (is_new or loaded not in ("", version)),
        "has_module": run("modinfo", "-F", "version", "nvidia") == (True, version),
        "not_held": sorted({package.name for package in parts if not package.is_held}),
        "fabric_manager": max((package.version for package in managers), key=version.__eq__, default=""),
        "lacks_persistence": works and lacks_persistence(),
        "fabric_manager_runs": run("systemctl", "is-active", "nvidia-fabricmanager")[0],
    }


if __name__ == "__main__":
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    print(json.dumps(look(os.environ["FAMILY"])))
