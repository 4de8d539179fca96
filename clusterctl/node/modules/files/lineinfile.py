from __future__ import annotations

import os
import re
from typing import Literal, NamedTuple

from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.files import editor
from clusterctl.node.modules.files.editor import at_most_one, compiled, terminated
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task


class _Line(NamedTuple):
    text: bytes
    pattern: re.Pattern[bytes] | None
    backrefs: bool
    firstmatch: bool
    insertafter: str | None
    insertbefore: str | None

    def is_equal(self, line: bytes) -> bool:
        return line.rstrip(b"\r\n") == self.text

    def removed_from(self, lines: list[bytes]) -> list[bytes]:
        return [line for line in lines if not (self.pattern.search(line) if self.pattern else self.is_equal(line))]

    def put_in(self, lines: list[bytes]) -> list[bytes]:
        if matches := self._matches(self.pattern, lines):
            at, match = matches[-1]
            return _replaced(lines, at, _expanded(match, self.text) if self.backrefs else self.text)
        anchor = self.insertafter or self.insertbefore
        is_pattern = anchor not in (None, "BOF") and self.insertafter != "EOF"
        name = "insertafter" if self.insertafter else "insertbefore"
        anchors = self._matches(compiled(name, os.fsencode(anchor)) if anchor and is_pattern else None, lines)
        # Ansible stops looking for the line at the first anchor. Below it, only the very next line counts.
        searched = lines[: anchors[0][0] + 1] if anchors and self.firstmatch else lines
        if equal := [at for at, line in enumerate(searched) if self.is_equal(line)]:
            return _replaced(lines, equal[-1], self.text)
        at = 0 if anchor == "BOF" else anchors[-1][0] + bool(self.insertafter) if anchors else len(lines)
        if self.backrefs or any(map(self.is_equal, lines[at : at + 1])):
            return lines
        return [*terminated(lines[:at]), self.text + b"\n", *lines[at:]]

    def _matches(self, pattern: re.Pattern[bytes] | None, lines: list[bytes]) -> list[tuple[int, re.Match[bytes]]]:
        found = [(at, match) for at, match in enumerate(map(pattern.search, lines)) if match] if pattern else []
        return found[:1] if self.firstmatch else found


def _replaced(lines: list[bytes], at: int, text: bytes) -> list[bytes]:
    return [*lines[:at], *terminated([text]), *lines[at + 1 :]]


def _expanded(match: re.Match[bytes], template: bytes) -> bytes:
    try:
        return match.expand(template)
    except (re.error, IndexError) as error:
        raise Failed(f"'line' does not fit 'regexp': {error}") from None


@module({**editor.PATH_ALIASES, "regex": "regexp", "value": "line"}, diff=True, edits=True)
def lineinfile(
    task: Task,
    *,
    path: str,
    line: str | None = None,
    regexp: str | None = None,
    search_string: str | None = None,
    state: Literal["absent", "present"] = "present",
    insertafter: str | None = None,
    insertbefore: str | None = None,
    backrefs: bool = False,
    firstmatch: bool = False,
    create: bool = False,
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
    backup: bool = False,
    validate: str | None = None,
    unsafe_writes: bool = False,
) -> Result:
    """Make sure that a line is in a file, or is not.

    A line that goes after a last line with no line end gets a line of its own, where Ansible joins the two.
    """
    at_most_one(insertafter=insertafter, insertbefore=insertbefore)
    at_most_one(regexp=regexp, search_string=search_string)
    present = state == "present"
    if present and backrefs and regexp is None:
        raise Failed("'backrefs' needs 'regexp'")
    expression = regexp if search_string is None else re.escape(search_string)
    if line is None and (present or expression is None):
        raise Failed("'line' is required" if present else "'line', 'regexp' or 'search_string' is required")
    pattern = None if expression is None else compiled("regexp", os.fsencode(expression))
    wanted = _Line(os.fsencode(line or ""), pattern, backrefs, firstmatch, insertafter, insertbefore)

    target = task.path(path)
    if not present and not target.exists():
        return {"changed": False}
    before = editor.read_original(target, create)
    old = editor.lines_of(before)
    new = wanted.put_in(old) if present else wanted.removed_from(old)
    attributes = Attributes.parse(task, mode, owner, group)
    result = editor.save(
        task, target, before, b"".join(new), attributes, backup=backup, validate=validate, unsafe_writes=unsafe_writes
    )
    result["backup"] = result.pop("backup_file", "")
    done = "removed" if not present else "added" if len(new) > len(old) else "replaced"
    result["msg"] = "" if new == old else f"line {done}"
    return result if present else {**result, "found": len(old) - len(new)}
