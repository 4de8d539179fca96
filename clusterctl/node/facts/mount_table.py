"""What is mounted, as the kernel lists it. No mount is touched, so one whose server is dead holds nothing up."""

from __future__ import annotations

import re

from clusterctl.node.facts.reading import read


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


def current_mounts() -> list[Mount]:
    """Of several at one path, the last covers the others."""
    return [Mount(line) for line in read("/proc/self/mountinfo").split("\n") if line]


def unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), field) if "\\" in field else field
