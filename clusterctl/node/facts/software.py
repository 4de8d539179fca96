"""The kernel, the names of the node, its clock, its security modules, and who and what we run as."""

from __future__ import annotations

import os
import pwd
import re
import sys
import time
from importlib.machinery import PathFinder

from clusterctl.node.system_files import Facts, assignments, read

_LOCAL_TIMES = {
    "date": "%Y-%m-%d",
    "day": "%d",
    "hour": "%H",
    "iso8601_basic_short": "%Y%m%dT%H%M%S",
    "minute": "%M",
    "month": "%m",
    "second": "%S",
    "time": "%H:%M:%S",
    "tz": "%Z",
    "tz_offset": "%z",
    "weekday": "%A",
    "weekday_number": "%w",
    "weeknumber": "%W",
    "year": "%Y",
}


def platform() -> Facts:
    system = os.uname()
    bits = "64" if sys.maxsize > 2**32 else "32"
    is_old_x86 = system.machine in ("i386", "i486", "i586", "i686")
    facts = {
        **host_names(system.nodename),
        "architecture": "i386" if is_old_x86 else system.machine,
        "kernel": system.release,
        "kernel_version": system.version,
        "machine": system.machine,
        "python_version": "{}.{}.{}".format(*sys.version_info),
        "system": system.sysname,
        "userspace_bits": bits,
    }
    if is_old_x86 or system.machine == "x86_64":
        facts["userspace_architecture"] = "x86_64" if bits == "64" else "i386"
    if machine_id := read("/var/lib/dbus/machine-id") or read("/etc/machine-id"):
        facts["machine_id"] = machine_id
    return facts


def host_names(nodename: str) -> Facts:
    fqdn = full_name(nodename, read("/etc/hosts"))
    return {"nodename": nodename, "hostname": nodename.split(".")[0], "fqdn": fqdn, "domain": fqdn.partition(".")[2]}


def full_name(name: str, hosts: str) -> str:
    """As `socket.getfqdn` from /etc/hosts alone: from the name to its address, and back to that address's names."""
    lines = [words for line in hosts.splitlines() if len(words := line.partition("#")[0].split()) > 1]
    address = next((words[0] for words in lines if name.lower() in map(str.lower, words[1:])), None)
    names = next((words[1:] for words in lines if words[0] == address), [name])
    return next((each for each in names if "." in each), names[0])


def python() -> Facts:
    parts = ("major", "minor", "micro", "releaselevel", "serial")
    about = {
        "executable": sys.executable,
        "has_sslcontext": "_ssl" in sys.builtin_module_names or bool(PathFinder.find_spec("_ssl")),
        "type": sys.implementation.name,
        "version": dict(zip(parts, sys.version_info)),
        "version_info": list(sys.version_info),
    }
    return {"python": about}


def user() -> Facts:
    account = pwd.getpwuid(os.getuid())
    return {
        "effective_group_id": os.getegid(),
        "effective_user_id": os.geteuid(),
        "real_group_id": os.getgid(),
        "real_user_id": os.getuid(),
        "user_dir": account.pw_dir,
        "user_gecos": account.pw_gecos,
        "user_gid": account.pw_gid,
        "user_id": account.pw_name,
        "user_shell": account.pw_shell,
        "user_uid": account.pw_uid,
    }


def date_time() -> Facts:
    seconds, micro = divmod(time.time_ns() // 1000, 10**6)
    local, utc = time.localtime(seconds), time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
    now = {name: time.strftime(form, local) for name, form in _LOCAL_TIMES.items()}
    now.update(epoch=str(seconds), epoch_int=str(seconds), tz_dst=time.tzname[1], iso8601=f"{utc}Z")
    now.update(iso8601_basic=f"{now['iso8601_basic_short']}{micro:06}", iso8601_micro=f"{utc}.{micro:06}Z")
    return {"date_time": now}


def cmdline() -> Facts:
    return parse_cmdline(read("/proc/cmdline"))


def parse_cmdline(text: str) -> Facts:
    values: dict[str, list[str | bool]] = {}
    for word in re.findall(r'(?:"[^"]*"|\S)+', text) if '"' in text else text.split():
        name, equals, value = word.partition("=")
        values.setdefault(name, []).append(value if equals else True)
    return {
        "cmdline": {name: each[-1] for name, each in values.items()},
        "proc_cmdline": {name: each if len(each) > 1 else each[0] for name, each in values.items()},
    }


def dns() -> Facts:
    return {"dns": parse_resolver(read("/etc/resolv.conf"))}


def parse_resolver(text: str) -> Facts:
    found: Facts = {}
    for keyword, *words in filter(None, map(str.split, text.splitlines())):
        if keyword == "nameserver":
            found.setdefault("nameservers", []).extend(words)
        elif keyword in ("search", "sortlist"):
            found[keyword] = words
        elif keyword == "domain" and words:
            found[keyword] = words[0]
        elif keyword == "options":
            found[keyword] = {word.partition(":")[0]: word.partition(":")[2] or True for word in words}
    return found


def ssh_pub_keys() -> Facts:
    facts = {}
    for kind in ("dsa", "rsa", "ecdsa", "ed25519"):
        if len(words := read(f"/etc/ssh/ssh_host_{kind}_key.pub").split()) > 1:
            facts.update({f"ssh_host_key_{kind}_public": words[1], f"ssh_host_key_{kind}_public_keytype": words[0]})
    return facts


def selinux() -> Facts:
    about: Facts = {"status": "disabled"}
    if (enforcing := read("/sys/fs/selinux/enforce")) and (settings := assignments(read("/etc/selinux/config"))):
        about = {
            "status": "enabled",
            "mode": "enforcing" if enforcing == "1" else "permissive",
            "config_mode": settings.get("SELINUX", "unknown"),
            "type": settings.get("SELINUXTYPE", "unknown"),
            "policyvers": int(read("/sys/fs/selinux/policyvers") or 0),
        }
    return {"selinux": about, "selinux_python_present": True}


def apparmor() -> Facts:
    return {"apparmor": {"status": "enabled" if os.path.exists("/sys/kernel/security/apparmor") else "disabled"}}


def fips() -> Facts:
    return {"fips": read("/proc/sys/crypto/fips_enabled") == "1"}


def chroot() -> Facts:
    try:
        return {"is_chroot": "debian_chroot" in os.environ or not os.path.samefile("/", "/proc/1/root")}
    except OSError:
        return {"is_chroot": False}


def loadavg() -> Facts:
    return {"loadavg": dict(zip(("1m", "5m", "15m"), os.getloadavg()))}
