"""The `lineinfile` and `blockinfile` modules. They work on bytes, so that the rest of a file stays as it is."""

from __future__ import annotations

import io
import os
import re
from pathlib import Path
from typing import Callable, Literal

from clusterctl.node.modules.attributes import Attributes, diff_of, replace_content
from clusterctl.node.modules.files.file import make_folders
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task


@module({"dest": "path", "name": "path", "regex": "regexp"}, diff=True)
def lineinfile(
    task: Task,
    *,
    path: str,
    line: str | None = None,
    regexp: str | None = None,
    state: Literal["absent", "present"] = "present",
    create: bool = False,
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
) -> Result:
    """Make sure that a line is in a file, or is not."""
    if line is None and (state == "present" or regexp is None):
        raise Failed("'line' is required")
    wanted = os.fsencode(line or "")
    try:
        pattern = None if regexp is None else re.compile(os.fsencode(regexp))
    except re.error as error:
        raise Failed(f"'regexp' is not valid: {error}") from None

    def edit(lines: list[bytes]) -> list[bytes]:
        equal = [at for at, each in enumerate(lines) if each.rstrip(b"\r\n") == wanted]
        matching = [at for at, each in enumerate(lines) if pattern.search(each)] if pattern else equal
        if state == "absent":
            return [each for at, each in enumerate(lines) if at not in matching]
        if found := matching or equal:
            return [*lines[: found[-1]], wanted + b"\n", *lines[found[-1] + 1 :]]
        return [*_terminated(lines), wanted + b"\n"]

    return _edit(task, task.path(path), edit, state, create, Attributes.parse(task, mode, owner, group))


@module({"dest": "path", "name": "path", "content": "block"}, diff=True)
def blockinfile(
    task: Task,
    *,
    path: str,
    block: str = "",
    marker: str = "# {mark} ANSIBLE MANAGED BLOCK",
    state: Literal["absent", "present"] = "present",
    create: bool = False,
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
) -> Result:
    """Keep a block of lines between two marker lines. A new block goes at the end."""
    if not create and not task.path(path).exists():
        raise Failed(f"{path} does not exist", rc=257)  # Unlike lineinfile, even for state=absent.
    begin, end = (os.fsencode(marker.replace("{mark}", mark)) + b"\n" for mark in ("BEGIN", "END"))
    body = _terminated(io.BytesIO(os.fsencode(block)).readlines())
    marked = [begin, *body, end] if body and state == "present" else []

    def edit(lines: list[bytes]) -> list[bytes]:
        whole = _terminated(lines)
        if begin not in whole or end not in whole:
            return whole + marked if marked else lines
        # The last of each, so that what follows a stray first marker is never taken for ours.
        first, last = (len(whole) - 1 - whole[::-1].index(line) for line in (begin, end))
        if last < first:
            raise Failed(f"the block's markers in {path} are out of order: remove the stray one")
        return [*lines[:first], *marked, *lines[last + 1 :]]

    return _edit(task, task.path(path), edit, state, create, Attributes.parse(task, mode, owner, group))


def _terminated(lines: list[bytes]) -> list[bytes]:
    return [*lines[:-1], lines[-1] + b"\n"] if lines and not lines[-1].endswith(b"\n") else lines


def _edit(
    task: Task,
    path: Path,
    edit: Callable[[list[bytes]], list[bytes]],
    state: str,
    create: bool,
    attributes: Attributes,
) -> Result:
    path = Path(os.path.realpath(path))
    exists = path.exists()
    if not exists and state == "absent":
        return {"changed": False}
    if not exists and not create:
        raise Failed(f"{path} does not exist", rc=257)
    before = path.read_bytes() if exists else b""
    after = b"".join(edit(io.BytesIO(before).readlines()))
    if exists and after == before:
        return {"changed": attributes.apply(task, path)}
    result = {"changed": True, **diff_of(task, path, after)}
    if not task.check:
        make_folders(task, path.parent, Attributes(None, None, None))
        replace_content(task, path, io.BytesIO(after), attributes)
    return result
