"""Owner, group and mode, and replacing a file's content without losing them."""

from __future__ import annotations

import contextlib
import grp
import os
import pwd
import re
import shutil
import stat
from pathlib import Path
from typing import BinaryIO, NamedTuple

from clusterctl.node.files import replacing
from clusterctl.node.modules.task import Failed, Result, Task

MAX_DIFF_BYTES = 100 * 1024


class Attributes(NamedTuple):
    """None leaves a thing as it is."""

    mode: int | None
    uid: int | None
    gid: int | None

    @classmethod
    def parse(cls, task: Task, mode: str | int | None, owner: str | None, group: str | None) -> Attributes:
        if isinstance(mode, str) and not re.fullmatch(r"[0-7]{3,5}", mode):
            raise Failed(f"the mode '{mode}' is not supported: give an octal one, such as '0644'")
        try:
            uid = None if owner is None else int(owner) if owner.isdigit() else pwd.getpwnam(owner).pw_uid
            gid = None if group is None else int(group) if group.isdigit() else grp.getgrnam(group).gr_gid
        except KeyError as error:
            if not task.check:  # In check mode, an earlier task might have made it.
                raise Failed(f"there is no such user or group: {error.args[0]}") from None
            uid = gid = None
        return cls(int(mode, 8) if isinstance(mode, str) else mode, uid, gid)

    def apply(self, task: Task, target: Path | int) -> bool:
        """Whether anything differed."""
        status = os.stat(target)
        new_owner = self.uid not in (None, status.st_uid) or self.gid not in (None, status.st_gid)
        new_mode = self.mode not in (None, stat.S_IMODE(status.st_mode))
        if not task.check:
            if new_owner:
                os.chown(target, -1 if self.uid is None else self.uid, -1 if self.gid is None else self.gid)
            if self.mode is not None and (new_mode or new_owner):  # chown clears the set-id bits.
                os.chmod(target, self.mode)
        return new_owner or new_mode


def replace_content(task: Task, path: Path, content: BinaryIO, attributes: Attributes) -> None:
    old = path.stat() if path.exists() else None
    with replacing(path, 0o666 if old is None and attributes.mode is None else 0o600) as file:
        shutil.copyfileobj(content, file)
        file.flush()
        if old:
            with contextlib.suppress(PermissionError):
                os.chown(file.fileno(), old.st_uid, old.st_gid)
            os.chmod(file.fileno(), stat.S_IMODE(old.st_mode))
            _copy_extended_attributes(path, file.fileno())
        attributes.apply(task, file.fileno())


def _copy_extended_attributes(source: Path, target: int) -> None:
    """ACLs and SELinux labels are among them."""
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
