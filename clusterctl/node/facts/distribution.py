"""Which Linux this is, and what manages its packages and services."""

from __future__ import annotations

import os

from clusterctl.node.system_files import Facts, assignments, read

_NAMES = {
    "almalinux": "AlmaLinux",
    "amzn": "Amazon",
    "arch": "Archlinux",
    "centos": "CentOS",
    "euleros": "EulerOS",
    "linuxmint": "Linux Mint",
    "ol": "OracleLinux",
    "openeuler": "openEuler",
    "opensuse-leap": "openSUSE Leap",
    "opensuse-tumbleweed": "openSUSE Tumbleweed",
    "rhel": "RedHat",
    "sles": "SLES",
}
_FAMILIES = {
    **dict.fromkeys(("debian", "ubuntu"), "Debian"),
    **dict.fromkeys(("rhel", "fedora", "centos", "amzn", "openeuler", "euleros"), "RedHat"),
    **dict.fromkeys(("suse", "sles"), "Suse"),
    "arch": "Archlinux",
}
_PACKAGE_MANAGERS = {
    "apt": "/usr/bin/apt-get",
    "dnf5": "/usr/bin/dnf5",
    "dnf": "/usr/bin/dnf",
    "yum": "/usr/bin/yum",
    "zypper": "/usr/bin/zypper",
    "pacman": "/usr/bin/pacman",
    "apk": "/sbin/apk",
}
_NATIVE_MANAGERS = {"Debian": ("apt",), "RedHat": ("dnf5", "dnf", "yum"), "Suse": ("zypper",)}


def distribution() -> Facts:
    release = assignments(read("/etc/os-release") or read("/usr/lib/os-release"))
    identity = release.get("ID", os.uname().sysname).lower()
    name = _NAMES.get(identity, identity.capitalize())
    family = next((_FAMILIES[kin] for kin in [identity, *release.get("ID_LIKE", "").split()] if kin in _FAMILIES), name)
    version = release.get("VERSION_ID", "")
    codename = release.get("VERSION_CODENAME", release.get("VERSION", "").partition("(")[2].partition(")")[0] or "NA")
    source, variety = "/etc/os-release", {"Debian": "Debian", "Suse": "SUSE"}.get(family, "NA")
    if identity == "debian":
        exact = read("/etc/debian_version")
        version = exact if exact[:1].isdigit() else version or exact
    elif identity == "amzn":
        variety, codename = "Amazon", "NA"
    elif family == "Suse":
        codename = version.partition(".")[2] or "0"
    elif banner := read("/etc/redhat-release"):
        source, variety = "/etc/redhat-release", "RedHat"
        if identity == "centos":
            version = ".".join(banner.partition(" release ")[2].partition(" ")[0].split(".")[:2]) or version
            codename = "Stream" if "Stream" in banner else codename
    major, _, minor = version.partition(".")
    facts = {
        "distribution": name,
        "distribution_file_parsed": bool(release),
        "distribution_file_path": source,
        "distribution_file_variety": variety,
        "distribution_major_version": major or "NA",
        "distribution_release": codename,
        "distribution_version": version or "NA",
        "os_family": family,
    }
    if identity == "amzn" or (identity == "debian" and minor):
        facts["distribution_minor_version"] = minor or "NA"
    return facts


def lsb() -> Facts:
    own = assignments(read("/etc/lsb-release"))
    found = {key: own.get(f"DISTRIB_{key.upper()}") for key in ("id", "release", "description", "codename")}
    if not own and os.path.exists("/usr/bin/lsb_release"):
        release = assignments(read("/etc/os-release"))
        found = {
            "id": release.get("ID", "").capitalize(),
            "release": release.get("VERSION_ID", "n/a"),
            "description": release.get("PRETTY_NAME"),
            "codename": release.get("VERSION_CODENAME", "n/a"),
        }
    found["major_release"] = (found["release"] or "").partition(".")[0]
    return {"lsb": {key: value for key, value in found.items() if value}}


def pkg_mgr() -> Facts:
    names = [*_NATIVE_MANAGERS.get(distribution()["os_family"], ()), *_PACKAGE_MANAGERS]
    return {"pkg_mgr": next((name for name in names if os.path.exists(_PACKAGE_MANAGERS[name])), "unknown")}


def systemd_is_running() -> bool:
    return os.path.isdir("/run/systemd/system")


def service_mgr() -> Facts:
    first = read("/proc/1/comm")
    if systemd_is_running():
        first = "systemd"
    elif first in ("", "init") or first.endswith("sh"):
        installed = os.path.realpath("/sbin/init").endswith("/systemd")
        first = "systemd" if installed else "sysvinit" if os.path.isdir("/etc/init.d") else "service"
    return {"service_mgr": first}
