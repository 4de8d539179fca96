"""Reaching names below a folder without ever following a link, so that nothing lands outside it."""

from __future__ import annotations

import contextlib
import os
import stat
from typing import Iterator, NamedTuple

from clusterctl.node.refusal import Refusal

_FOLDER = os.O_DIRECTORY | getattr(os, "O_PATH", os.O_RDONLY)


class Tree(NamedTuple):
    root: str  # It is trusted, and may be reached through links.
    top: str  # The path below it of what is transferred.

    def shown(self, path: str) -> str:
        return os.path.join(self.root, *filter(None, (self.top, path)))

    @contextlib.contextmanager
    def parent(self, path: str, create: bool = False) -> Iterator[tuple[int, str]]:
        """The open folder that holds `path`, and its name there."""
        *above, name = parts = "/".join(filter(None, (self.top, path))).split("/")
        if any(part in ("", ".", "..") or "\0" in part for part in parts):
            raise Refusal(f"the name {path!r} would lead out of {self.shown('')}", "Nothing was written under it.")
        folder = os.open(self.root, _FOLDER)
        try:
            for part in above:
                if create:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                outer, folder = folder, os.open(part, _FOLDER | os.O_NOFOLLOW, dir_fd=folder)
                os.close(outer)
            yield folder, name
        finally:
            os.close(folder)


def status_in(folder: int, name: str) -> os.stat_result | None:
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


def open_regular(folder: int, name: str, flags: int = os.O_RDONLY) -> int | None:
    try:
        file = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)
    except OSError:
        return None
    if stat.S_ISREG(os.fstat(file).st_mode):
        return file
    os.close(file)
    return None
