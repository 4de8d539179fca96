"""Where a node keeps run records and cached code: on a local disk, where locks work and nothing hangs."""

from __future__ import annotations

import contextlib
import functools
import os
import stat
from pathlib import Path

from clusterctl.node.files import make_private
from clusterctl.node.mount_table import is_on_network
from clusterctl.node.refusal import Refusal

# A disk with less counts as full.
LEAST_FREE = 16 * 1024**2


@functools.lru_cache(maxsize=None)
def state_dir() -> Path:
    """For what is written from now on. Earlier records may be in another of `state_dirs`."""
    in_home, local = _places()
    if not is_on_network(str(in_home)):
        with contextlib.suppress(OSError):  # It may be read-only, and a service's account often has no home.
            in_home.mkdir(mode=0o700, parents=True, exist_ok=True)
            make_private(in_home)  # Bootstrap, or a controller on this machine, may have made it.
            if _is_loopback_node() or _has_room(in_home) or not _has_room(local.parent):
                return in_home
    local.mkdir(mode=0o700, exist_ok=True)
    if not _is_private(local):
        raise Refusal(f"{local} is not a private folder of this user", "Have it removed or renamed.")
    return local


def state_dirs() -> list[Path]:
    """Those that exist. A run must stay in sight when the home fills up, and when it has room again."""
    in_home, local = _places()
    if is_on_network(str(in_home)):
        return [local] * _is_private(local)
    is_in_home = os.path.isdir(in_home)
    return [in_home] * is_in_home + [local] * (_is_private(local) and not (is_in_home and _is_loopback_node()))


def has_state() -> bool:
    """For those who only look: `state_dir` makes the folder."""
    return bool(state_dirs())


def _places() -> tuple[Path, Path]:
    return Path.home() / ".local" / "state" / "clusterctl", Path(f"/var/tmp/clusterctl-{os.getuid()}")


def _is_loopback_node() -> bool:
    """Those of a lab share /var/tmp with each other, and with their user."""
    return "CLUSTERCTL_LAB_NODE" in os.environ


def _is_private(folder: Path) -> bool:
    try:
        status = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077


def _has_room(folder: Path) -> bool:
    """A quota, or a lack of inodes, shows only when something is written."""
    trial = folder / f".clusterctl-trial-{os.urandom(8).hex()}"
    try:
        with open(trial, "xb", buffering=0) as file:
            trial.unlink()
            file.write(bytes(4096))  # More than fits in an inode.
        space = os.statvfs(folder)
    except OSError:
        return False
    return (space.f_bavail if os.geteuid() else space.f_bfree) * space.f_frsize >= LEAST_FREE
