from __future__ import annotations

import os
import re
from typing import Literal

from clusterctl.node.modules.administration import complaint, program
from clusterctl.node.modules.file_writer import text_of, write_file
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_TRUTHS = {
    **dict.fromkeys(("y", "yes", "on", "true", "t"), "1"),
    **dict.fromkeys(("n", "no", "off", "false", "f"), "0"),
}
# Some versions of sysctl say this and still exit with 0.
_REFUSED = re.compile(r'^sysctl: setting key "[^"]+": (Invalid argument|Read-only file system)$', re.MULTILINE)


@module(aliases={"key": "name", "val": "value"}, diff=True, edits=True)
def sysctl(
    task: Task,
    *,
    name: str,
    value: str | None = None,
    state: Literal["present", "absent"] = "present",
    sysctl_file: str = "/etc/sysctl.conf",
    sysctl_set: bool = False,
    reload: bool = True,
    ignoreerrors: bool = False,
) -> Result:
    """Keep a kernel setting in a file, and put it in force.

    Repeated lines for other settings are kept. Ansible drops all but the first, though the last is the one that holds.
    """
    name, value = name.strip(), (value or "").strip()
    if not name or "=" in name or "\n" in name + value:
        raise Failed("'name' must be one setting, such as vm.swappiness, and 'value' one line")
    if state == "present" and not value:
        raise Failed(f"give a 'value' for {name}, or 'state: absent'")
    wanted = _TRUTHS.get(value.lower(), value) if state == "present" else None
    path = task.path(sysctl_file)
    text = text_of(path)
    is_written = written_value(text, name) == wanted

    def apply(*arguments: str) -> None:
        if not task.check:
            done = task.ask([program(task, "sysctl"), *["-e"] * ignoreerrors, *arguments])
            if done.returncode != 0 or _REFUSED.search(done.stderr):
                raise Failed(complaint(done))

    result = {"changed": False}
    if wanted is not None and (sysctl_set or (reload and is_written)):
        in_force = task.ask([program(task, "sysctl"), "-e", "-n", "--", name]).stdout
        result["changed"] = in_force.split() != wanted.split()
        if sysctl_set and result["changed"]:
            apply("-w", "--", f"{name}={wanted}")
    if not is_written:
        result.update(write_file(task, path, os.fsencode(with_setting(text, name, wanted))))
    if reload and result["changed"]:
        apply(f"--load={path}")
    return result


def _setting(line: str) -> tuple[str, str] | None:
    name, equals, value = line.strip().partition("=")
    return (name.strip(), value.strip()) if equals and not name.startswith(("#", ";")) else None


def written_value(text: str, name: str) -> str | None:
    return dict(filter(None, map(_setting, text.splitlines()))).get(name)


def with_setting(text: str, name: str, value: str | None) -> str:
    """None removes it. As in Ansible, every line loses its outer spaces and those around its equals sign."""
    lines, unwritten = [], [] if value is None else [f"{name}={value}"]
    for line in text.splitlines():
        setting = _setting(line)
        if setting and setting[0] == name:
            lines += unwritten
            unwritten = []
        else:
            lines.append("=".join(setting) if setting else line.strip())
    return "".join(f"{line}\n" for line in lines + unwritten)
