"""Asking a package manager's programs, and giving them files."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path
from typing import Iterator

from clusterctl.node.modules.administration import checked, find_program
from clusterctl.node.modules.task import Failed, Task


def in_english(task: Task) -> Task:
    """For a program whose output is both watched and parsed, whatever locale the playbook sets."""
    return task.with_variables(LC_ALL="C.UTF-8", LANGUAGE="")


def answer_of(task: Task, argv: list[str]) -> str:
    if not find_program(task, argv[0]):
        raise Failed(f"this node has no {argv[0]}: is the task meant for another kind of system?")
    return checked(task.ask(argv))


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """On disk, since /tmp may be in memory and a driver's package takes gigabytes."""
    import tempfile  # Slow to import, and seldom needed.

    parent = None if "TMPDIR" in os.environ or not os.access("/var/tmp", os.W_OK) else "/var/tmp"
    with tempfile.TemporaryDirectory(prefix="clusterctl-", dir=parent) as folder:
        yield Path(folder)


def local_package(task: Task, source: str, spare: Path, validate_certs: bool = True) -> Path:
    """A path or a URL as a file with the extension of `spare`, by which apt and dnf tell a file from a name."""
    if "://" in source:
        from clusterctl.node.modules.transfers.http import download  # Slow to import, and seldom needed.

        download(task, source, spare, validate_certs)
        return spare
    path = task.path(source).absolute()
    if not path.is_file():
        raise Failed(f"there is no file {path} on the node")
    return path if path.suffix == spare.suffix else Path(shutil.copyfile(path, spare))
