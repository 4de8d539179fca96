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


@functools.lru_cache(maxsize=None)
def state_dir() -> Path:
    in_home, local = _places()
    if not is_on_network(str(in_home)):
        with contextlib.suppress(PermissionError):  # A service's account often has no home of its own.
            in_home.mkdir(mode=0o700, parents=True, exist_ok=True)
            make_private(in_home)  # Bootstrap, or a controller on this machine, may have made it.
            return in_home
    local.mkdir(mode=0o700, exist_ok=True)
    status = local.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise Refusal(f"{local} is not a private folder of this user", "Have it removed or renamed.")
    return local


def has_state() -> bool:
    """For those who only look: `state_dir` makes the folder."""
    return any(map(os.path.isdir, _places()))


def _places() -> tuple[Path, Path]:
    return Path.home() / ".local" / "state" / "clusterctl", Path(f"/var/tmp/clusterctl-{os.getuid()}")
