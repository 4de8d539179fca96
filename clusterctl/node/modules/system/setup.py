"""The `setup` module."""

from __future__ import annotations

import contextlib
import os
import pwd
import shlex
import shutil
import sys
from pathlib import Path

from clusterctl.node import network
from clusterctl.node.accelerators import count_accelerators
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result, Task
from clusterctl.node.refusal import Refusal

_DISTRIBUTIONS = {
    "almalinux": "AlmaLinux",
    "amzn": "Amazon",
    "centos": "CentOS",
    "rhel": "RedHat",
    "sles": "SLES",
}
_FAMILIES = {"debian": "Debian", "ubuntu": "Debian", "rhel": "RedHat", "fedora": "RedHat", "suse": "Suse"}


@module()
def setup(task: Task) -> Result:
    """Gather facts."""
    system = os.uname()
    user = pwd.getpwuid(os.getuid())
    major, minor, micro = sys.version_info[:3]
    facts = {
        **_distribution(system.sysname),
        "architecture": system.machine,
        "env": {**os.environ, **task.environment},
        "hostname": system.nodename.partition(".")[0],
        "kernel": system.release,
        "nodename": system.nodename,
        "pkg_mgr": next((name for name in ("apt", "dnf", "yum", "zypper") if shutil.which(name)), "unknown"),
        "processor_vcpus": os.cpu_count(),
        "python": {"executable": sys.executable, "version": {"major": major, "minor": minor, "micro": micro}},
        "python_version": f"{major}.{minor}.{micro}",
        "system": system.sysname,
        "user_dir": user.pw_dir,
        "user_gid": user.pw_gid,
        "user_id": user.pw_name,
        "user_uid": user.pw_uid,
        "clusterctl_whereabouts": network.whereabouts(),
    }
    with contextlib.suppress(Refusal):  # A node whose driver is broken still has to be provisioned.
        facts["clusterctl_accelerators"] = count_accelerators()
    return {"ansible_facts": {f"ansible_{name}": value for name, value in facts.items()}}


def _distribution(system: str) -> dict[str, str]:
    release = {}
    with contextlib.suppress(OSError, ValueError):
        words = shlex.split(Path("/etc/os-release").read_text(errors="replace"), comments=True)
        release = dict(word.partition("=")[::2] for word in words)
    identity = release.get("ID", system)
    name = _DISTRIBUTIONS.get(identity, identity.capitalize())
    kin = [identity, *release.get("ID_LIKE", "").split()]
    version = release.get("VERSION_ID", "")
    return {
        "distribution": name,
        "distribution_major_version": version.partition(".")[0],
        "distribution_release": release.get("VERSION_CODENAME", ""),
        "os_family": next((_FAMILIES[each] for each in kin if each in _FAMILIES), name),
    }
