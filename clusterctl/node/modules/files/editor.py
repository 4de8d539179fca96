"""What the modules that edit a file share. They keep every byte that they were not asked to change."""

from __future__ import annotations

import io
import re
from pathlib import Path
from typing import Any, AnyStr

from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.file_writer import make_folders, write_file
from clusterctl.node.modules.task import Failed, Result, Task

PATH_ALIASES = dict.fromkeys(("dest", "destfile", "name"), "path")


def compiled(parameter: str, pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    try:
        return re.compile(pattern, flags)
    except re.error as error:
        raise Failed(f"'{parameter}' is not a valid regular expression: {error}") from None


def at_most_one(**given: object) -> None:
    if len(names := [name for name, value in given.items() if value is not None]) > 1:
        raise Failed(f"'{names[0]}' and '{names[1]}' cannot be used together")


def read_original(path: Path, may_be_missing: bool) -> bytes:
    if path.is_file():
        return path.read_bytes()
    if path.exists():
        raise Failed(f"{path} is not a regular file", rc=256)
    if not may_be_missing:
        raise Failed(f"{path} does not exist", rc=257)
    return b""


def lines_of(content: bytes) -> list[bytes]:
    """Unlike `splitlines`, this takes a lone carriage return for part of a line."""
    return io.BytesIO(content).readlines()


def terminated(lines: list[bytes]) -> list[bytes]:
    return [*lines[:-1], lines[-1] + b"\n"] if lines and not lines[-1].endswith(b"\n") else lines


def save(task: Task, path: Path, before: bytes | None, after: bytes, attributes: Attributes, **options: Any) -> Result:
    """A missing file that stays empty is made only if `before` is None. `options` are those of `write_file`."""
    if after == before:
        return {"changed": path.exists() and attributes.apply(task, path)}
    make_folders(task, path.parent)
    return write_file(task, path, after, attributes, **options)
