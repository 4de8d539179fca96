"""Owner, group and mode, and replacing a file's content without losing them."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
import shutil
import stat
from pathlib import Path
from typing import BinaryIO, Callable, NamedTuple

from clusterctl.node.files import replacing
from clusterctl.node.modules.modes import current_umask, parse_mode, symbolic_mode
from clusterctl.node.modules.task import Failed, Result, Task

MAX_DIFF_BYTES = 100 * 1024
# In check mode, a user or group that an earlier task might have made. It differs from every real one.
_NOT_MADE_YET = -1


class Attributes(NamedTuple):
    """None leaves a thing as it is."""

    mode: int | str | None  # Text is symbolic.
    uid: int | None
    gid: int | None

    @classmethod
    def parse(cls, task: Task, mode: str | int | None, owner: str | None, group: str | None) -> Attributes:
        return cls(
            None if mode is None or mode == "" else parse_mode(mode),
            _number_of(task, "user", owner, lambda name: pwd.getpwnam(name).pw_uid),
            _number_of(task, "group", group, lambda name: grp.getgrnam(name).gr_gid),
        )

    def mode_from(self, st_mode: int) -> int:
        """The permissions that a file of this type and mode is to have."""
        if isinstance(self.mode, str):
            return symbolic_mode(self.mode, stat.S_IMODE(st_mode), stat.S_ISDIR(st_mode), current_umask())
        return stat.S_IMODE(st_mode) if self.mode is None else self.mode

    def apply(self, task: Task, target: Path | int, follow: bool = True) -> bool:
        """Whether anything differed. A link that is not followed has an owner but no mode."""
        status = os.stat(target, follow_symlinks=follow)
        has_mode = self.mode is not None and not stat.S_ISLNK(status.st_mode)
        mode = self.mode_from(status.st_mode)
        new_owner = self.uid not in (None, status.st_uid) or self.gid not in (None, status.st_gid)
        new_mode = has_mode and mode != stat.S_IMODE(status.st_mode)
        if not task.check:
            if new_owner:
                uid, gid = (-1 if each is None else each for each in (self.uid, self.gid))
                try:
                    os.chown(target, uid, gid, follow_symlinks=follow)
                except PermissionError:
                    what = "the file" if isinstance(target, int) else target
                    raise Failed(f"not allowed to give {what} that owner or group: is 'become' missing?") from None
            if has_mode and (new_mode or new_owner):  # chown clears the set-id bits.
                os.chmod(target, self.mode_from(os.stat(target).st_mode))
        return new_owner or new_mode


def _number_of(task: Task, kind: str, name: str | None, look_up: Callable[[str], int]) -> int | None:
    if not name:
        return None
    try:
        return int(name) if name.isdecimal() else look_up(name)
    except KeyError:
        if task.check:
            return _NOT_MADE_YET
        raise Failed(f"there is no {kind} '{name}': create it first") from None


def replace_content(task: Task, path: Path, content: BinaryIO, attributes: Attributes) -> None:
    existed = path.exists() and not path.is_symlink()
    with replacing(path, 0o600 if existed or attributes.mode is not None else 0o666) as file:
        shutil.copyfileobj(content, file)
        file.flush()
        if existed:
            inherit(path, file.fileno())
        elif attributes.mode is not None:
            attributes = attributes._replace(mode=attributes.mode_from(0o666 & ~current_umask()))
        attributes.apply(task, file.fileno())


def inherit(source: Path, target: int) -> None:
    """Owner, group, mode and extended attributes, ACLs and SELinux labels among them, as far as this user may."""
    old = source.stat()
    for uid, gid in ((-1, old.st_gid), (old.st_uid, -1)):
        with contextlib.suppress(PermissionError):
            os.chown(target, uid, gid)
    os.chmod(target, stat.S_IMODE(old.st_mode))
    if hasattr(os, "listxattr"):
        with contextlib.suppress(OSError):
            for name in os.listxattr(source):
                os.setxattr(target, name, os.getxattr(source, name))


def diff_of(task: Task, path: Path, after: bytes | None) -> Result:
    """Call before the file is replaced. `after` is None for content that was too large to send."""
    if not task.diff:
        return {}
    exists = path.is_file()
    if after is None or max(len(after), path.stat().st_size if exists else 0) > MAX_DIFF_BYTES:
        return {"diff": {"path": str(path), "before": "", "after": "(too large to show)\n"}}
    before = path.read_bytes() if exists else b""
    if b"\0" in before + after:
        before, after = b"", b"(binary)\n"
    texts = {"before": before.decode(errors="replace"), "after": after.decode(errors="replace")}
    return {"diff": {"path": str(path), **texts}}
