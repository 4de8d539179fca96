from __future__ import annotations

import os
import shutil
import time
from pathlib import Path
from typing import Iterator, Literal, NamedTuple

from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.file_writer import make_folders
from clusterctl.node.modules.files.description import state_of, summary_of
from clusterctl.node.modules.files.links import make_hard_link, make_symbolic_link
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_NOW = float("inf")


class _Wanted(NamedTuple):
    attributes: Attributes
    times: tuple[float | None, float | None]  # Of access and of modification.

    def apply(self, task: Task, path: Path, follow: bool = True) -> bool:
        changed = self.attributes.apply(task, path, follow)
        status = os.stat(path, follow_symlinks=follow)
        old = (status.st_atime, status.st_mtime)
        if all(wanted in (None, found) for wanted, found in zip(self.times, old)):
            return changed
        if not task.check:
            access, modification = (
                found if wanted is None else int((time.time() if wanted == _NOW else wanted) * 1e9)
                for wanted, found in zip(self.times, (status.st_atime_ns, status.st_mtime_ns))
            )
            if self.times == (_NOW, _NOW):  # Whoever may write can do this, but only the owner can name a time.
                os.utime(path, follow_symlinks=follow)
            else:
                os.utime(path, ns=(access, modification), follow_symlinks=follow)
        return True


@module({"dest": "path", "name": "path"}, diff=True)
def file(
    task: Task,
    *,
    path: str,
    state: Literal["absent", "directory", "file", "hard", "link", "touch"] | None = None,
    src: str | None = None,
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
    recurse: bool = False,
    force: bool = False,
    follow: bool = True,
    access_time: str | None = None,
    access_time_format: str = "%Y%m%d%H%M.%S",
    modification_time: str | None = None,
    modification_time_format: str = "%Y%m%d%H%M.%S",
) -> Result:
    """Make a folder, a link or an empty file, remove a path, or set its owner, mode and times.

    In check mode, an owner or group that does not exist counts as a change, since an earlier task might make it.
    """
    target, shown = task.path(path), task.expand(path)
    source = task.expand(src) if src else None
    if source and state == "hard" and target.is_dir():
        target /= os.path.basename(source)
        shown = str(target)
    found = state_of(target)
    goal = state or (found if found != "absent" else "directory" if recurse else "file")
    if recurse and goal != "directory":
        raise Failed("'recurse' needs 'state: directory'", path=shown, **summary_of(target))
    if source and goal not in ("link", "hard"):
        raise Failed("'src' needs 'state: link' or 'state: hard'", path=shown, **summary_of(target))
    if goal == "absent":
        return _remove(task, target, shown)

    otherwise = "now" if goal == "touch" else "preserve"
    times = (
        _moment(access_time or otherwise, access_time_format),
        _moment(modification_time or otherwise, modification_time_format),
    )
    wanted = _Wanted(Attributes.parse(task, mode, owner, group), times)
    if follow and found == "link" and goal in ("file", "directory"):
        shown = os.path.realpath(target)
        target = Path(shown)
    before = _outline(target) if task.diff else {}
    result: Result = {"path" if goal in ("file", "directory") else "dest": shown}
    if goal == "link" and found == "link":
        source = source or os.readlink(target)
    if goal in ("link", "hard"):
        result["src"] = source
    try:
        changed = _make(task, target, goal, source, force, wanted.attributes)
    except Failed as failure:
        raise Failed(failure.problem, path=shown, **{**failure.values, **summary_of(target)}) from None
    if not (changed and task.check) and (target.exists() or not follow):
        changed |= wanted.apply(task, target, follow)
        for inner, through in _beneath(target, follow, set()) if recurse else ():
            changed |= wanted.apply(task, inner, through)
    if changed and task.diff:
        asked = {"state": goal, "src": source, "owner": owner, "group": group, "mode": _written(wanted.attributes)}
        after = {**before, **{key: value for key, value in asked.items() if value}} if task.check else _outline(target)
        result["diff"] = _diff(shown, before, after)
    return {"changed": changed, **result, **summary_of(target)}


def _make(task: Task, path: Path, goal: str, source: str | None, force: bool, attributes: Attributes) -> bool:
    """Whether `path` had to be created or replaced."""
    found = state_of(path)
    if goal == "directory":
        return make_folders(task, path, attributes)
    if goal == "touch":
        if found == "absent" and not task.check:
            path.touch()
        return found == "absent"
    if goal == "file":
        if found not in ("file", "hard"):
            problem = "does not exist: 'state: touch' creates it" if found == "absent" else f"is a {found}, not a file"
            raise Failed(f"{path} {problem}", state=found)
        return False
    if source:
        return (make_symbolic_link if goal == "link" else make_hard_link)(task, path, source, force)
    if found != goal:
        raise Failed("a new link needs 'src'")
    return False


def _remove(task: Task, path: Path, shown: str) -> Result:
    found = state_of(path)
    result: Result = {"changed": found != "absent", "path": shown, "state": "absent"}
    if found != "absent" and task.diff:
        result["diff"] = _diff(shown, _outline(path), {"state": "absent"})
    if found == "directory" and not task.check:
        shutil.rmtree(path)
    elif found != "absent" and not task.check:
        path.unlink(missing_ok=True)
    return {**result, **summary_of(path)}


def _beneath(folder: Path, follow: bool, visited: set[str]) -> Iterator[tuple[Path, bool]]:
    """Each path, and whether a link there is to be followed. A folder is listed only once it has its new mode."""
    visited.add(os.path.realpath(folder))
    for path in folder.iterdir():
        yield path, False
        is_link = path.is_symlink()
        if is_link and follow and path.exists():
            yield path, True
        if (follow or not is_link) and path.is_dir() and os.path.realpath(path) not in visited:
            yield from _beneath(path, follow, visited)


def _moment(written: str, pattern: str) -> float | None:
    if written in ("now", "preserve"):
        return _NOW if written == "now" else None
    try:
        return time.mktime(time.strptime(written, pattern))
    except (ValueError, OverflowError):
        raise Failed(f"the time '{written}' is not 'now', 'preserve' or of the form {pattern}") from None


def _written(attributes: Attributes) -> str | None:
    return f"0{attributes.mode:03o}" if isinstance(attributes.mode, int) else attributes.mode


def _outline(path: Path) -> Result:
    kept = {key: value for key, value in summary_of(path).items() if key in ("mode", "owner", "group")}
    return {"state": state_of(path), **({"src": os.readlink(path)} if path.is_symlink() else kept)}


def _diff(path: str, before: Result, after: Result) -> Result:
    old, new = ("".join(f"{key}: {value}\n" for key, value in sorted(side.items())) for side in (before, after))
    return {"path": path, "before": old, "after": new}
