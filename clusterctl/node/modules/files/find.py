from __future__ import annotations

import codecs
import fnmatch
import os
import re
import stat
import time
from collections import deque
from pathlib import Path
from typing import Callable, Iterator, Literal

from clusterctl.node.files import digest_of
from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.files.description import Algorithm, details_of
from clusterctl.node.modules.files.editor import compiled
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_ALIASES = {
    **dict.fromkeys(("name", "path"), "paths"),
    **dict.fromkeys(("checksum", "checksum_algo"), "checksum_algorithm"),
    "pattern": "patterns",
    "exclude": "excludes",
}
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_BYTES = {letter: 1024**power for power, letter in enumerate("bkmgt")}
_TYPES = {"directory": stat.S_IFDIR, "file": stat.S_IFREG, "link": stat.S_IFLNK}


@module(_ALIASES, read_only=True)
def find(
    task: Task,
    *,
    paths: list[str],
    patterns: list[str] | None = None,
    excludes: list[str] | None = None,
    use_regex: bool = False,
    file_type: Literal["any", "directory", "file", "link"] = "file",
    recurse: bool = False,
    depth: int | None = None,
    hidden: bool = False,
    follow: bool = False,
    age: str | None = None,
    age_stamp: Literal["atime", "ctime", "mtime"] = "mtime",
    size: str | None = None,
    mode: str | None = None,
    exact_mode: bool = True,
    contains: str | None = None,
    read_whole_file: bool = False,
    encoding: str = "utf-8",
    get_checksum: bool = False,
    checksum_algorithm: Algorithm = "sha1",
    limit: int | None = None,
) -> Result:
    """List the files in folders that meet all the given conditions.

    The order is fixed: shallowest first, then by name. With `depth`, `examined` leaves out what lies deeper.
    """
    if limit is not None and limit < 1:
        raise Failed("'limit' must be 1 or more")
    is_named, is_excluded = _name_test("patterns", patterns, use_regex), _name_test("excludes", excludes, use_regex)
    has_age, has_size = _amount_test("age", age, _SECONDS), _amount_test("size", size, _BYTES)
    has_content = _content_test(contains if file_type == "file" else None, read_whole_file, encoding)
    bits = None if mode is None else Attributes.parse(task, mode, None, None).mode_from(0)
    now = time.time()

    def is_wanted(path: str, status: os.stat_result) -> bool:
        name, permissions = os.path.basename(path), stat.S_IMODE(status.st_mode)
        return (
            (hidden or not name.startswith("."))
            and (not patterns or is_named(name))
            and not is_excluded(name)
            and (file_type == "any" or stat.S_IFMT(status.st_mode) == _TYPES[file_type])
            and has_age(now - getattr(status, f"st_{age_stamp}"))
            and (not stat.S_ISREG(status.st_mode) or has_size(status.st_size))
            and (bits is None or (permissions == bits if exact_mode else bool(permissions & bits)))
            and has_content(path)
        )

    files: list[Result] = []
    skipped: dict[str, str] = {}
    examined = 0
    for path in _walk([task.expand(each) for each in paths], (depth or None) if recurse else 1, follow, skipped):
        examined += 1
        try:
            status = os.lstat(path)
            if is_wanted(path, status):
                found = {"pw_name": "", "gr_name": "", **details_of(path, status)}
                found["mode"] = f"{stat.S_IMODE(status.st_mode):04o}"
                if get_checksum and found["isreg"]:
                    found["checksum"] = digest_of(Path(path), checksum_algorithm)
                files.append(found)
        except OSError as error:
            skipped[path] = str(error)
        if len(files) == limit:
            break
    result = {"changed": False, "files": files, "matched": len(files), "examined": examined, "skipped_paths": skipped}
    warnings = [f"{path} was skipped: {why}" for path, why in skipped.items()]
    return {**result, "warnings": warnings} if warnings else result


def _walk(roots: list[str], depth: int | None, follow: bool, skipped: dict[str, str]) -> Iterator[str]:
    for root in roots:
        if not os.path.isdir(root):
            skipped[root] = f"'{root}' is not a directory"
            continue
        # With each folder go those above it, so that a link back to one of them ends the descent.
        waiting: deque[tuple[str, tuple[str, ...]]] = deque([(root, ())])
        while waiting:
            folder, above = waiting.popleft()
            if (real := os.path.realpath(folder)) in above:
                continue
            try:
                entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            except OSError as error:
                skipped[folder] = str(error)
                continue
            for entry in entries:
                yield os.path.normpath(entry.path)
                is_folder = os.path.isdir(entry) if follow else entry.is_dir(follow_symlinks=False)
                if is_folder and (depth is None or len(above) + 1 < depth):
                    waiting.append((entry.path, (*above, real)))


def _name_test(parameter: str, patterns: list[str] | None, use_regex: bool) -> Callable[[str], bool]:
    expressions = [compiled(parameter, each if use_regex else fnmatch.translate(each)) for each in patterns or []]
    return lambda name: any(each.match(name) for each in expressions)


def _amount_test(parameter: str, written: str | None, units: dict[str, int]) -> Callable[[float], bool]:
    """At least the amount; for a negative one, at most."""
    if written is None:
        return lambda found: True
    if not (match := re.fullmatch(rf"(-?\d+)([{''.join(units)}]?)", written.lower())):
        raise Failed(f"'{parameter}' must be a whole number, which one of {', '.join(units)} may follow")
    amount = int(match[1]) * units.get(match[2], 1)
    return lambda found: found >= amount if amount >= 0 else found <= -amount


def _content_test(contains: str | None, whole: bool, encoding: str) -> Callable[[str], bool]:
    if contains is None:
        return lambda path: True
    pattern = compiled("contains", contains)
    try:
        codecs.lookup(encoding)
    except LookupError:
        raise Failed(f"there is no encoding '{encoding}'") from None

    def has_content(path: str) -> bool:
        with open(path, encoding=encoding, errors="replace") as file:
            return bool(pattern.search(file.read())) if whole else any(map(pattern.match, file))

    return has_content
