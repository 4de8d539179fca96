from __future__ import annotations

import io
import os
import re
from typing import Literal, NamedTuple

from clusterctl.node.modules.attributes import Attributes, diff_of
from clusterctl.node.modules.file_writer import install, make_folders
from clusterctl.node.modules.files import editor
from clusterctl.node.modules.files.description import summary_of
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_BLANK_OR_COMMENT = re.compile(r"[ \t]*([#;].*)?$")


class _Option(NamedTuple):
    """Its methods take and give the lines of one section, without the header."""

    name: str
    values: list[str]
    exclusive: bool
    allow_no_value: bool
    separator: str
    ignore_spaces: bool
    in_comments: bool

    def removed_from(self, lines: list[str]) -> list[str]:
        found = [self._value_in(line, False) for line in lines]
        return [
            line for line, value in zip(lines, found) if value is None or not (self.exclusive or value in self.values)
        ]

    def put_in(self, lines: list[str]) -> list[str]:
        """A value stays on a line that has it. The others take over the option's other lines, or are added."""
        lines, missing, spare = list(lines), list(self.values) or [""], []
        for at, line in enumerate(lines):
            value = self._value_in(line, self.in_comments)
            if value is not None and (value in missing or (missing and not self.values)):
                lines[at] = self._rewritten(line, missing.pop(missing.index(value) if self.values else 0))
            elif value is not None and self.exclusive and not self.allow_no_value:
                spare.append(at)
        for at in spare:
            lines[at] = self._rewritten(lines[at], missing.pop(0)) if missing else ""
        lines = [line for line in lines if line]
        end = max((at + 1 for at, line in enumerate(lines) if not _BLANK_OR_COMMENT.match(line)), default=0)
        return [*lines[:end], *map(self._line, missing), *lines[end:]]

    def _value_in(self, line: str, in_comments: bool) -> str | None:
        match = re.match(rf"[ \t]*{'[#;]?' * in_comments}[ \t]*{re.escape(self.name)}[ \t]*(?:=|$)[ \t]*(.*)", line)
        return match[1] if match else None

    def _line(self, value: str) -> str:
        return f"{self.name}\n" if not self.values else f"{self.name}{self.separator}{value}\n"

    def _rewritten(self, line: str, value: str) -> str:
        if self.ignore_spaces and self._value_in(line, False) == value:
            return line
        return f"{self.name}\n" if self.allow_no_value and not value else self._line(value)


@module({"dest": "path"}, diff=True, edits=True)
def ini_file(
    task: Task,
    *,
    path: str,
    section: str | None = None,
    option: str | None = None,
    value: str | None = None,
    values: list[str] | None = None,
    state: Literal["absent", "present"] = "present",
    exclusive: bool = True,
    no_extra_spaces: bool = False,
    ignore_spaces: bool = False,
    allow_no_value: bool = False,
    modify_inactive_option: bool = True,
    create: bool = True,
    follow: bool = False,
    mode: str | int | None = None,
    owner: str | None = None,
    group: str | None = None,
    backup: bool = False,
    unsafe_writes: bool = False,
) -> Result:
    """Set or remove an option or a section in an INI file.

    With `allow_no_value` and a value that is there already, Ansible adds the bare option as well. This does not.
    """
    editor.at_most_one(value=value, values=values)
    wanted = list(dict.fromkeys(values or [])) if value is None else [value]
    if state == "present" and not wanted and not allow_no_value:
        raise Failed("'value' or 'values' is required, unless 'allow_no_value' is true")
    separator = "=" if no_extra_spaces else " = "
    setting = None
    if option:
        setting = _Option(option, wanted, exclusive, allow_no_value, separator, ignore_spaces, modify_inactive_option)

    given = task.path(path)
    target = given.resolve() if follow else given
    text = editor.read_original(target, create).decode("utf-8-sig", "surrogateescape")
    old = io.StringIO(text, newline=None).readlines() or ["\n"]
    new = _edited([*old[:-1], old[-1].rstrip("\n") + "\n"], section, setting, state == "present")
    attributes = Attributes.parse(task, mode, owner, group)
    if new == old:
        result: Result = {"changed": target.exists() and attributes.apply(task, target, follow)}
    else:
        content = os.fsencode("".join(new))
        result = {"changed": True, **diff_of(task, target, content)}
        if not task.check:
            make_folders(task, target.parent)
            backup_of = target if backup else None
            result.update(install(task, target, io.BytesIO(content), attributes, backup_of, None, unsafe_writes))
    return {**result, "path": str(given), **summary_of(given)}


def _edited(lines: list[str], section: str | None, option: _Option | None, present: bool) -> list[str]:
    header = start = 0
    if section:
        pattern = re.compile(rf"\[\s*{re.escape(section.strip())}\s*]")
        header = next((at for at, line in enumerate(lines) if pattern.match(line)), len(lines))
        start = header + 1
        if header == len(lines) and present:
            lines = [*lines, f"[{section}]\n"]
    end = next((at for at in range(start, len(lines)) if lines[at].startswith("[")), len(lines))
    if option is None:
        return lines if present else lines[:header] + lines[end:]
    body = option.put_in(lines[start:end]) if present else option.removed_from(lines[start:end])
    return lines[:start] + body + lines[end:]
