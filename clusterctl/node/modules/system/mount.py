from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Literal

from clusterctl.node.modules.administration import administer
from clusterctl.node.modules.file_writer import text_of, write_file
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.system.fstab import Entry, with_entry, without_entry
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.mount_table import Mount, current_mounts

_FSTAB = "/etc/fstab"


@module(aliases={"name": "path"}, diff=True, edits=True)
def mount(
    task: Task,
    *,
    path: str,
    state: Literal["mounted", "present", "unmounted", "absent", "absent_from_fstab", "remounted", "ephemeral"],
    src: str | None = None,
    fstype: str | None = None,
    opts: str | None = None,
    dump: str = "0",
    passno: str = "0",
    boot: bool = True,
    fstab: str = _FSTAB,
    backup: bool = False,
) -> Result:
    """Mount or unmount a file system, and keep its line in fstab.

    Check mode does not create a missing `fstab`. A line that ends in a comment is recognised, where Ansible would add
    a second. With `ephemeral` and `remounted`, `opts` are arguments of a program, so keep passwords out of them.
    Only tmpfs and bind mounts have met the real thing.
    """
    if state in ("mounted", "present", "ephemeral") and not (src and fstype):
        raise Failed(f"'state: {state}' needs 'src' and 'fstype'")
    path, src, table = task.expand(path), src and task.expand(src), task.path(fstab)
    if not path or "" in (opts, dump, passno):
        raise Failed("'path', 'opts', 'dump' and 'passno' cannot be empty")
    options = opts or "defaults"
    if not boot and state != "ephemeral" and "noauto" not in options.split(","):
        options += ",noauto"
    entry = Entry(src or "", path, fstype or "", options, dump, passno)
    result: Result = {"changed": False, "name": path, "opts": options, "backup_file": ""}
    result.update(dump=dump, passno=passno, fstab=str(table))
    result["boot"] = "no" if "noauto" in options.split(",") or not boot else "yes"
    result.update({key: value for key, value in {"src": src, "fstype": fstype}.items() if value})
    point = _MountPoint(task, entry, table, state == "ephemeral")
    if state == "ephemeral":
        if point.is_mounted() and not point.has_its_source():
            raise Failed(f"something other than {src} is mounted on {path}: unmount it first")
        point.remount(options) if point.is_mounted() else point.mount()
        return {**result, "changed": True}

    before = after = text_of(table)
    if state in ("mounted", "present"):
        after = with_entry(before, entry)
    elif state in ("absent", "absent_from_fstab"):
        after = without_entry(before, path, src)
    if after != before:
        if not task.check:
            table.parent.mkdir(parents=True, exist_ok=True)
        result.update(write_file(task, table, os.fsencode(after), backup=backup))
    try:
        return {**result, "changed": point.reach(state, after != before) or after != before}
    except (Failed, OSError):
        # A line that cannot be mounted can stop the next boot.
        if state == "mounted" and after != before:
            write_file(task, table, os.fsencode(before))
        raise


class _MountPoint:
    def __init__(self, task: Task, entry: Entry, table: Path, is_ephemeral: bool) -> None:
        self._task = task
        self._entry = entry
        self._table = [] if str(table) == _FSTAB else ["-T", str(table)]
        self._is_ephemeral = is_ephemeral

    def reach(self, state: str, is_edited: bool) -> bool:
        """Whether it had to act."""
        if state == "mounted" and not self.is_mounted():
            self.mount()
        elif state == "mounted" and is_edited:
            self.remount("defaults")
        elif state == "remounted":
            self.remount(self._entry.opts)
        elif state == "unmounted" and self.is_mounted():
            self.unmount()
        elif state == "absent" and is_edited and not self._task.check:
            if self.is_mounted():
                self.unmount()
            with contextlib.suppress(FileNotFoundError):
                os.rmdir(self._entry.path)
        else:
            return False
        return True

    def _top(self) -> Mount | None:
        """The path as written is tried first, because to resolve it would hang if its server were dead."""
        by_path = {each.path: each for each in current_mounts()}
        return by_path.get(os.path.abspath(self._entry.path)) or by_path.get(os.path.realpath(self._entry.path))

    def is_mounted(self) -> bool:
        return self._top() is not None

    def has_its_source(self) -> bool:
        top, src = self._top(), self._entry.src
        if top and top.source in (src, os.path.realpath(src)):
            return True
        return os.path.exists(src) and os.path.samefile(src, self._entry.path)

    def mount(self) -> None:
        path = Path(self._entry.path)
        made = [each for each in (path, *path.parents) if not os.path.lexists(each) and not self._task.check]
        if made:
            path.mkdir(parents=True)
        try:
            self._run_mount(["-o", self._entry.opts] if self._is_ephemeral else [])
        except Failed:
            with contextlib.suppress(OSError):
                for folder in made:
                    folder.rmdir()
            raise

    def remount(self, opts: str) -> None:
        """`defaults` means those in fstab. Not all can be changed in place, so then it may be mounted anew."""
        try:
            self._run_mount(["-o", "remount" if opts == "defaults" else f"remount,{opts}"])
        except Failed:
            if opts != "defaults" or self._is_ephemeral:
                raise
            self.unmount()
            self.mount()

    def unmount(self) -> None:
        administer(self._task, ["umount", "--", self._entry.path])

    def _run_mount(self, options: list[str]) -> None:
        source = ["-t", self._entry.fstype, "--source", self._entry.src] if self._is_ephemeral else self._table
        administer(self._task, ["mount", *options, *source, "--target", self._entry.path])
