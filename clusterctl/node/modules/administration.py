"""Running the programs that administer a node, which a login's PATH often leaves out."""

from __future__ import annotations

import os
import shutil
import subprocess
from typing import Any

from clusterctl.node.modules.task import Failed, Task


def find_program(task: Task, name: str) -> str | None:
    path = task.environ.get("PATH", os.defpath)
    return shutil.which(name, path=f"{path}:/sbin:/usr/sbin:/usr/local/sbin")


def program(task: Task, name: str) -> str:
    if found := find_program(task, name):
        return found
    raise Failed(f"the node has no program '{name}': install the package that has it")


def complaint(done: subprocess.CompletedProcess[str]) -> str:
    output = (done.stderr.strip() or done.stdout.strip()).splitlines()[-12:]
    ending = f"{os.path.basename(done.args[0])} exited with status {done.returncode}"
    return (": " if len(output) == 1 else "\n").join([ending, *output])


def checked(done: subprocess.CompletedProcess[str], **values: Any) -> str:
    """Gives the output. A failure has the program's own words, and `values`."""
    if done.returncode != 0:
        raise Failed(complaint(done), **values)
    return done.stdout


def administer(task: Task, argv: list[str]) -> None:
    """Does nothing in check mode."""
    if not task.check:
        checked(task.run([program(task, argv[0]), *argv[1:]]))
