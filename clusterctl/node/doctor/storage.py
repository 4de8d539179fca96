"""Disks, mounts and paths. Any of them may hang, so each is asked by itself."""

from __future__ import annotations

import functools
import os
import stat
from typing import Mapping, TypedDict

from clusterctl.node.doctor.probe_runner import Outcome, gather
from clusterctl.node.mount_table import current_mounts, is_on_network, mount_of
from clusterctl.node.statedir import LEAST_FREE, has_state, state_dir
from clusterctl.node.system_files import read

SHARED_MEMORY = "/dev/shm"
STATE = "state"


class Space(TypedDict):
    """`inodes` is None where the filesystem has no fixed number."""

    size: int
    free: int
    inodes: int | None
    is_writable: bool


class Disk(TypedDict):
    path: str
    space: Outcome


class Place(TypedDict):
    """`identity` is alike on the nodes that see one and the same folder. So is `stamp`, also on its NFS server."""

    exists: bool
    is_readable: bool
    size: int | None  # Of a file.
    identity: str
    stamp: str
    is_remote: bool


def _nearest(path: str) -> str:
    """A run makes the folders that it lacks, so what counts is the one that they would be made in."""
    while not os.path.exists(path) and os.path.dirname(path) not in (path, ""):
        path = os.path.dirname(path)
    return path


def space_at(path: str) -> Space:
    folder = _nearest(path)
    disk, is_root = os.statvfs(folder), os.geteuid() == 0
    return {
        "size": disk.f_blocks * disk.f_frsize,
        "free": (disk.f_bfree if is_root else disk.f_bavail) * disk.f_frsize,
        "inodes": disk.f_favail if disk.f_files else None,
        "is_writable": os.path.isdir(folder) and os.access(folder, os.W_OK | os.X_OK),
    }


def shared_memory() -> Space | None:
    return space_at(SHARED_MEMORY) if os.path.isdir(SHARED_MEMORY) else None


def in_home(path: str) -> str:
    return os.path.join(os.path.expanduser("~"), os.path.expanduser(path))


def disks(folders: Mapping[str, str], seconds: float) -> dict[str, Disk]:
    """By role, with that of the run records added."""
    paths = {role: in_home(path) for role, path in folders.items()}
    paths[STATE] = in_home(".local/state/clusterctl")

    def of_records() -> Space:
        if has_state():
            paths[STATE] = str(state_dir())
        elif (
            not (space := space_at(paths[STATE]))["is_writable"]
            or is_on_network(paths[STATE])
            or space["free"] < LEAST_FREE <= space_at("/var/tmp")["free"]
        ):
            paths[STATE] = "/var/tmp"
        else:
            return space
        return space_at(paths[STATE])

    probes = {role: functools.partial(space_at, path) for role, path in paths.items()}
    spaces = gather({**probes, STATE: of_records}, seconds)
    return {role: {"path": path, "space": spaces[role]} for role, path in paths.items()}


def mounts(seconds: float) -> dict[str, str] | None:
    """What is wrong with each mount that has a server behind it, or else an empty text."""

    def touch(path: str) -> None:
        try:
            os.statvfs(path)
        except PermissionError:
            return  # Another user's.

    served = [each.path for each in current_mounts() if each.kind == "fuse" or each.is_remote]
    answers = gather({path: functools.partial(touch, path) for path in served}, seconds)
    return {path: answer["problem"].replace(f"{path}: ", "") for path, answer in answers.items()} or None


def places(paths: Mapping[str, str], seconds: float) -> dict[str, Outcome]:
    return gather({key: functools.partial(_place, path) for key, path in paths.items()}, seconds)


def _place(path: str) -> Place:
    path = os.path.expanduser(path)
    if not os.path.exists(path) and os.path.exists(f"{path}.idx"):
        path += ".idx"  # Megatron names a data set by what its two files' names begin with.
    found = _nearest(path)
    status, mount = os.stat(found), mount_of(os.path.realpath(found), current_mounts())
    if mount and mount.is_remote:
        within = os.path.join(mount.root, os.path.relpath(os.path.realpath(found), mount.path))
        identity = os.path.normpath(f"{mount.source}/{within}")
    else:
        identity = f"{read('/proc/sys/kernel/random/boot_id') or os.uname().nodename} {status.st_dev} {status.st_ino}"
    is_folder = stat.S_ISDIR(status.st_mode)
    return {
        "exists": found == path,
        "is_readable": os.access(found, os.R_OK if found == path and not is_folder else os.X_OK),
        "size": status.st_size if found == path and stat.S_ISREG(status.st_mode) else None,
        "identity": identity,
        "stamp": f"{status.st_ino} {status.st_ctime_ns}",
        "is_remote": bool(mount and mount.is_remote),
    }
