from __future__ import annotations

import os
import re
from typing import Literal

from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.files import editor
from clusterctl.node.modules.files.editor import at_most_one, compiled, terminated
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task


@module({**editor.PATH_ALIASES, "content": "block"}, diff=True, edits=True)
def blockinfile(
    task: Task,
    *,
    path: str,
    block: str = "",
    state: Literal["absent", "present"] = "present",
    marker: str = "# {mark} ANSIBLE MANAGED BLOCK",
    marker_begin: str = "BEGIN",
    marker_end: str = "END",
    insertafter: str | None = None,
    insertbefore: str | None = None,
    prepend_newline: bool = False,
    append_newline: bool = False,
    create: bool = False,
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
    backup: bool = False,
    validate: str | None = None,
    unsafe_writes: bool = False,
) -> Result:
    """Keep a block of lines between two marker lines.

    Markers in the wrong order are refused, where Ansible removes what lies between them.
    """
    at_most_one(insertafter=insertafter, insertbefore=insertbefore)
    target = task.path(path)
    before = editor.read_original(target, create)
    lines = editor.lines_of(before)
    begin, end = (os.fsencode(marker.replace("{mark}", mark)) + b"\n" for mark in (marker_begin, marker_end))
    start, stop = _marked(terminated(lines), begin, end) or (_place(lines, insertafter, insertbefore),) * 2
    above, below = terminated(lines[:start]), lines[stop:]
    middle = [begin, *terminated(editor.lines_of(os.fsencode(block))), end] if block and state == "present" else []
    if state == "present":
        above += [b"\n"] if prepend_newline and above and above[-1] != b"\n" else []
        middle += [b"\n"] if append_newline and below and below[0] != b"\n" else []
    after = b"".join(above + middle + below)
    attributes = Attributes.parse(task, mode, owner, group)
    if not after and state == "present" and not target.exists():
        return editor.save(task, target, None, after, attributes, validate=validate)
    return editor.save(
        task, target, before, after, attributes, backup=backup, validate=validate, unsafe_writes=unsafe_writes
    )


def _marked(lines: list[bytes], begin: bytes, end: bytes) -> tuple[int, int] | None:
    if begin not in lines or end not in lines:
        return None
    # The last of each, so that what follows a stray first marker is never taken for ours.
    first, last = (len(lines) - 1 - lines[::-1].index(line) for line in (begin, end))
    if last < first:
        raise Failed("the block's markers are out of order in the file: remove the stray one")
    return first, last + 1


def _place(lines: list[bytes], insertafter: str | None, insertbefore: str | None) -> int:
    """Where a new block goes."""
    anchor = insertbefore if insertafter is None else insertafter
    if insertbefore == "BOF":
        return 0
    if anchor is None or insertafter == "EOF":
        return len(lines)
    goes_after = insertafter is not None
    pattern = compiled("insertafter" if goes_after else "insertbefore", os.fsencode(anchor))
    if pattern.flags & re.MULTILINE:
        match = pattern.search(whole := b"".join(lines))
        found = [whole.count(b"\n", 0, match.end() if goes_after else match.start())] if match else []
    else:
        found = [at for at, line in enumerate(lines) if pattern.search(line)]
    return found[-1] + goes_after if found else len(lines)
