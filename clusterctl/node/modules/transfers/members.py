"""What tar and zip archives have in common, and the rule that no member leaves the destination."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.task import Failed


class Member(NamedTuple):
    name: str  # Where it goes, from the destination.
    mode: int
    mtime: float
    is_link: bool = False
    hard_link_to: str | None = None


@dataclass(frozen=True)
class Unpacking:
    archive: Path
    dest: Path
    include: list[str]
    exclude: list[str]
    extra_opts: list[str]
    keep_newer: bool
    attributes: Attributes


def require_within(dest: Path, members: list[Member]) -> None:
    """A link may point anywhere, so long as nothing is written through it."""
    root = Path(os.path.realpath(dest))
    links = {PurePosixPath(member.name) for member in members if member.is_link and member.name}
    safe_folders = set()
    for name in (name for member in members for name in (member.name, member.hard_link_to) if name):
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts:
            raise Failed(f"the archive's member '{name}' lies outside {dest}, so nothing was unpacked")
        if path.parent in safe_folders:
            continue
        if links.intersection(path.parents):
            raise Failed(f"the archive's member '{name}' lies behind one of its links, so nothing was unpacked")
        folder = Path(os.path.realpath(root / path.parent))
        if folder != root and root not in folder.parents:
            raise Failed(f"'{name}' would go through a link to {folder}, outside {dest}, so nothing was unpacked")
        safe_folders.add(path.parent)
