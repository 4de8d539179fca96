"""What is mounted, as the kernel lists it. No mount is touched, so one whose server is dead holds nothing up."""

from __future__ import annotations

import os
import re

from clusterctl.node.system_files import read

_NETWORK_FILESYSTEMS = (
    "9p", "afs", "beegfs", "ceph", "cifs", "fuse.", "glusterfs", "gpfs", "lustre", "nfs", "panfs", "smb", "virtiofs",
    "wekafs",
)  # fmt: skip


class Mount:
    """One line of /proc/self/mountinfo."""

    def __init__(self, line: str) -> None:
        own, _, shared = (part.split(" ") for part in line.partition(" - "))
        self.device = own[2]
        self.root = unescape(own[3])  # Within the file system. Other than "/" for most bind mounts.
        self.path = unescape(own[4])
        self.kind = shared[0]
        self.source = unescape(shared[1])
        self.options = ",".join([own[5], *shared[2].split(",")[1:]])

    @property
    def is_remote(self) -> bool:
        return self.kind.startswith(_NETWORK_FILESYSTEMS)


def current_mounts() -> list[Mount]:
    """Of several at one path, the last covers the others."""
    return [Mount(line) for line in read("/proc/self/mountinfo").split("\n") if line]


def mount_of(real_path: str, mounts: list[Mount]) -> Mount | None:
    above = [mount for mount in mounts if f"{real_path}/".startswith(mount.path.rstrip("/") + "/")]
    return max(reversed(above), key=lambda mount: len(mount.path), default=None)


def is_on_network(path: str) -> bool:
    mount = mount_of(os.path.realpath(path), current_mounts())
    return mount is not None and mount.is_remote


def unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field) if "\\" in field else field
