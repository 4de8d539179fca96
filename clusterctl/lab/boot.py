"""The first process of a machine or light node: it assembles the node's root and hands over to init.

The lab daemon runs this file by its path, in fresh namespaces. It imports nothing of ours, to start quickly.
"""

import ctypes
import json
import os
import socket
import stat
import subprocess
import sys
import time
import uuid

CLONE_NEWTIME, CLONE_NEWCGROUP, CLONE_NEWNET = 0x80, 0x02000000, 0x40000000
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SHARED = 1, 32, 4096, 16384, 1 << 20
_DETACH = 2
_PR_CAPBSET_DROP = 24
# The kernel is the host's, so a node may not load modules, touch hardware or set the clock.
_HOST_WIDE_CAPABILITIES = {"SYS_MODULE": 16, "SYS_RAWIO": 17, "SYS_TIME": 25}
_DEVICES = {
    "null": (1, 3),
    "zero": (1, 5),
    "full": (1, 7),
    "random": (1, 8),
    "urandom": (1, 9),
    "tty": (5, 0),
    "fuse": (10, 229),
}
_DEVICE_LINKS = {
    "ptmx": "pts/ptmx",
    "fd": "/proc/self/fd",
    "stdin": "fd/0",
    "stdout": "fd/1",
    "stderr": "fd/2",
}
# `wait` also collects orphans. cron runs the @reboot lines, since it finds no mark of its own in the new /run.
_LIGHT_INIT = (
    "find /tmp -mindepth 1 -delete; mkdir -p /run/sshd && /usr/sbin/cron && /usr/sbin/sshd || exit; "
    "while :; do sleep infinity & wait; done"
)


def system_call(name: str, *arguments: str | int | None) -> None:
    converted = [os.fsencode(each) if isinstance(each, str) else each and ctypes.c_ulong(each) for each in arguments]
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*converted) != 0:
        raise OSError(ctypes.get_errno(), f"{name}{arguments}: {os.strerror(ctypes.get_errno())}")


def _mount(kind: str, target: str, options: str = "", flags: int = 0) -> None:
    os.makedirs(target, exist_ok=True)
    system_call("mount", kind, target, kind, flags, options)


def _bind(source: str, target: str, read_only: bool = False) -> None:
    system_call("mount", source, target, None, _BIND | _RECURSIVE, None)
    if read_only:
        system_call("mount", None, target, None, _REMOUNT | _BIND | _READ_ONLY, None)


def mount_root() -> None:
    """In the node's folder. The names are relative, since the options cannot hold a comma or a colon."""
    _mount("overlay", "root", "lowerdir=image,upperdir=disk,workdir=work")


def _mount_engine_stores() -> None:
    """An overlay cannot stand on another. Without these, Docker would copy the whole image for each container."""
    for engine in ("docker", "containerd", "containers"):
        for folder in (f"stores/{engine}", f"root/var/lib/{engine}"):
            os.makedirs(folder, exist_ok=True)
        _bind(f"stores/{engine}", f"root/var/lib/{engine}")


def _mount_shared_folder() -> None:
    """In place of NFS, which the host's kernel may lack. It lies beside the nodes' own folders."""
    for folder in ("../shared", "root/shared"):
        os.makedirs(folder, exist_ok=True)
    os.chmod("../shared", 0o1777)
    _bind("../shared", "root/shared")


def _mount_kernel_views(with_cgroups: bool) -> None:
    _mount("tmpfs", "run", "mode=755")
    _mount("proc", "proc")
    with open("run/boot_id", "w") as file:
        file.write(f"{uuid.uuid4()}\n")
    _bind("run/boot_id", "proc/sys/kernel/random/boot_id", read_only=True)
    _bind("proc/sys/net", "proc/sys/net")  # These settings are the node's own. All others are the host's.
    for path in filter(os.path.exists, ("proc/sys", "proc/sysrq-trigger")):
        _bind(path, path, read_only=True)
    _mount("sysfs", "sys", flags=_READ_ONLY)
    if with_cgroups:
        _mount("cgroup2", "sys/fs/cgroup")
    _mount("tmpfs", "dev", "mode=755")
    for name, numbers in _DEVICES.items():
        os.mknod(f"dev/{name}", stat.S_IFCHR, os.makedev(*numbers))
        os.chmod(f"dev/{name}", 0o666)
    for name, target in _DEVICE_LINKS.items():
        os.symlink(target, f"dev/{name}")
    _mount("devpts", "dev/pts", "newinstance,ptmxmode=666,mode=620,gid=5")
    _mount("tmpfs", "dev/shm")


def _restart_clocks() -> None:
    """Each boot counts its uptime from zero, so a monotonic time means nothing to a peer or after a reboot."""
    if not os.path.exists(offsets := "/proc/self/timens_offsets"):  # Before Linux 5.6.
        return
    system_call("unshare", CLONE_NEWTIME)
    with open(offsets) as file:  # New ones count from the kernel's own clocks, and the host may have some too.
        inherited = [int(line.split()[1]) for line in file]
    with open(offsets, "w") as file:
        for clock, offset in zip((time.CLOCK_MONOTONIC, time.CLOCK_BOOTTIME), inherited, strict=True):
            file.write(f"{clock} {offset - int(time.clock_gettime(clock)) + 1} 0\n")
    with open("/proc/self/ns/time_for_children") as namespace:
        system_call("setns", namespace.fileno(), CLONE_NEWTIME)


def _boot(hostname: str, address: str, cgroup: str | None) -> None:
    os.umask(0o022)
    if cgroup:
        with open(f"{cgroup}/cgroup.procs", "w") as file:
            file.write("0")
        system_call("unshare", CLONE_NEWCGROUP)
    # /proc is still the lab daemon's, so this is our id as the lab daemon sees it. It answers once eth0 exists.
    print(os.readlink("/proc/self"), flush=True)
    sys.stdin.readline()
    _restart_clocks()
    mount_root()
    _mount_shared_folder()
    if cgroup:
        _mount_engine_stores()
    os.chdir("root")
    _mount_kernel_views(with_cgroups=cgroup is not None)
    system_call("pivot_root", ".", ".")
    system_call("umount2", ".", _DETACH)
    os.chdir("/")
    system_call("mount", None, "/", None, _SHARED | _RECURSIVE, None)
    socket.sethostname(hostname)
    environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "container": "clusterctl-lab"}
    network = f"link set lo up\naddress add {address} dev eth0\nlink set eth0 up\n"
    subprocess.run(["ip", "-batch", "-"], input=network.encode(), env=environment, check=True)
    for capability in _HOST_WIDE_CAPABILITIES.values():
        system_call("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    init = ["/lib/systemd/systemd"] if cgroup else ["/bin/sh", "-c", _LIGHT_INIT]
    os.execve(init[0], init, environment)


if __name__ == "__main__":
    if sys.argv[1] == "probe":
        mount_root()
        os.mknod("null", stat.S_IFCHR, os.makedev(*_DEVICES["null"]))
    else:
        _boot(**json.loads(sys.argv[1]))
