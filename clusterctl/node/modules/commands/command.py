"""The `command` and `shell` modules."""

from __future__ import annotations

import glob
import os
import shlex

from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.refusal import describe_os_error


@module(free_form="cmd")
def command(
    task: Task,
    *,
    cmd: str | None = None,
    argv: list[str] | None = None,
    chdir: str | None = None,
    creates: str | None = None,
    removes: str | None = None,
    stdin: str | None = None,
    expand_argument_vars: bool = True,
) -> Result:
    """Run a program, with no shell."""
    if bool(cmd) == bool(argv):
        raise Failed("give either a command or 'argv'")
    try:
        words = argv or shlex.split(cmd or "")
    except ValueError as error:
        raise Failed(f"cannot split the command into words: {error}") from None
    expanded = [task.expand(word) for word in words] if expand_argument_vars else words
    return {"cmd": words, **_run(task, expanded, chdir, creates, removes, stdin)}


@module(free_form="cmd")
def shell(
    task: Task,
    *,
    cmd: str,
    executable: str = "/bin/sh",
    chdir: str | None = None,
    creates: str | None = None,
    removes: str | None = None,
    stdin: str | None = None,
) -> Result:
    """Run a line through a shell."""
    return {"cmd": cmd, **_run(task, [executable, "-c", cmd], chdir, creates, removes, stdin)}


def _run(
    task: Task,
    argv: list[str],
    chdir: str | None,
    creates: str | None,
    removes: str | None,
    stdin: str | None,
) -> Result:
    folder = task.path(chdir) if chdir else None
    if folder and not folder.is_dir():
        raise Failed(f"the folder {folder} does not exist")

    def exists(pattern: str) -> bool:
        return bool(glob.glob(os.path.join(glob.escape(str(folder or "")), task.path(pattern))))

    nothing = {"rc": 0, "stdout": "", "stderr": ""}
    if creates and exists(creates):
        return {**nothing, "changed": False, "msg": f"not run, because {creates} exists"}
    if removes and not exists(removes):
        return {**nothing, "changed": False, "msg": f"not run, because {removes} does not exist"}
    if task.check:
        return {**nothing, "changed": True} if creates or removes else {**nothing, "skipped": True}
    try:
        done = task.run(argv, folder, None if stdin is None else stdin + "\n")
    except OSError as error:
        return {**nothing, "rc": error.errno, "failed": True, "msg": describe_os_error(error)}
    return {
        "changed": True,
        "failed": done.returncode != 0,
        "msg": f"the command exited with status {done.returncode}" if done.returncode else "",
        "rc": done.returncode,
        "stdout": done.stdout.rstrip("\r\n"),
        "stderr": done.stderr.rstrip("\r\n"),
    }
