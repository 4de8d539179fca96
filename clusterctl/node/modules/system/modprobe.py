from __future__ import annotations

import os
import re
from pathlib import Path
from typing import Literal

from clusterctl.node.modules.administration import checked, program
from clusterctl.node.modules.command_lines import words_of
from clusterctl.node.modules.file_writer import text_of, write_file
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.system_files import read

_AT_BOOT = Path("/etc/modules-load.d")
_OPTIONS = Path("/etc/modprobe.d")
_WORD = re.compile(r'(?:"[^"]*"|\S)+')


@module(edits=True)
def modprobe(
    task: Task,
    *,
    name: str,
    state: Literal["present", "absent"] = "present",
    params: str = "",
    persistent: Literal["disabled", "present", "absent"] = "disabled",
) -> Result:
    """Load or unload a kernel module, now and at boot.

    It has never loaded a real module: the lab's kernel cannot, so the tests use a stand-in for the program modprobe.
    Where Ansible would overwrite NAME.conf in /etc/modprobe.d or /etc/modules-load.d, its other lines are kept.
    """
    if not re.fullmatch(r"\w[\w.:-]*", name):
        raise Failed(f"'{name}' is not the name of a kernel module")
    words = words_of(params, "'params'")
    if any(word.startswith("-") for word in words):
        raise Failed("'params' are the module's own, such as debug=1, and cannot start with a hyphen")
    result: Result = {"changed": False, "name": name, "params": params, "state": state}
    tool = program(task, "modprobe")
    if _is_loaded(name) != (state == "present"):
        arguments = [name, *words] if state == "present" else ["-r", name]
        done = task.run([tool, *["-n"] * task.check, *arguments])
        checked(done, **result, rc=done.returncode, stdout=done.stdout, stderr=done.stderr)
        result["changed"] = state == "absent" or task.check or _is_loaded(name)
        if not result["changed"]:
            result["warnings"] = [f"modprobe succeeded, but no module {name} is loaded. {done.stderr}".strip()]
    if persistent != "disabled":
        kept = persistent == "present"
        quoted = _WORD.findall(params)
        result["changed"] |= _keep(task, _AT_BOOT, name, [], [name] if kept else [])
        result["changed"] |= _keep(task, _OPTIONS, name, ["options", name], quoted if kept else [])
    return result


def _is_loaded(name: str) -> bool:
    loaded = [line.partition(" ")[0] for line in read("/proc/modules").splitlines()]
    built_in = [Path(line).stem for line in read(f"/lib/modules/{os.uname().release}/modules.builtin").split()]
    return name.replace("-", "_") in (each.replace("-", "_") for each in loaded + built_in)


def _keep(task: Task, folder: Path, name: str, start: list[str], values: list[str]) -> bool:
    """Make the folder's lines about the module say just `values`, each after `start`. Whether that is a change."""
    about = re.compile(r"^[ \t]*" + r"[ \t]+".join(map(re.escape, start or [name])) + r"(?!\S).*", re.MULTILINE)
    texts = {path: text_of(path) for path in sorted(folder.glob("*.conf")) if path.is_file()}
    lines = [line.partition("#")[0] for text in texts.values() for line in about.findall(text)]
    if {word for line in lines for word in _WORD.findall(line)[len(start) :]} == set(values):
        return False
    if task.check:
        return True
    texts = {path: about.sub(r"#\g<0>", text) for path, text in texts.items()}
    if values:
        folder.mkdir(exist_ok=True)
        own = texts.get(folder / f"{name}.conf", "").splitlines() + [" ".join([*start, each]) for each in values]
        texts[folder / f"{name}.conf"] = "\n".join(own) + "\n"
    for path, text in texts.items():
        write_file(task, path, os.fsencode(text))
    return True
