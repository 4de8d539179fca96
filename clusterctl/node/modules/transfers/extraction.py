"""The node's half of `unarchive`."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path, PurePosixPath
from typing import Iterator

from clusterctl.node.blobs import incoming_path
from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.files.description import summary_of
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.modules.transfers.members import Member, Unpacking, require_within
from clusterctl.node.modules.transfers.tar_archive import TarArchive
from clusterctl.node.modules.transfers.urls import without_password
from clusterctl.node.modules.transfers.zip_archive import ZipArchive

# The names that Ansible's result has, by the first bytes of the file.
_HANDLERS = {b"PK\3\4": "ZipArchive", b"PK\5\6": "ZipArchive", b"\x1f\x8b": "TgzArchive"}


def check_before_upload(task: Task, *, dest: str, creates: str | None) -> Result:
    """The task's result, if it has one before any archive travels."""
    if creates and task.path(creates).exists():
        return {"changed": False, "skipped": True, "msg": f"not unpacked, because {creates} exists"}
    if not task.path(dest).is_dir():
        raise Failed(f"the folder {task.path(dest)} does not exist: create it first")
    return {}


def unpack(
    task: Task,
    *,
    src: str,
    incoming: str | None,
    dest: str,
    include: list[str],
    exclude: list[str],
    extra_opts: list[str],
    keep_newer: bool,
    list_files: bool,
    mode: str | int | None,
    owner: str | None,
    group: str | None,
    validate_certs: bool,
) -> Result:
    folder = task.path(dest).absolute()
    with _local_archive(task, src, incoming, validate_certs) as path:
        with path.open("rb") as file:
            start = file.read(4)
        handler = next((name for magic, name in _HANDLERS.items() if start.startswith(magic)), "TarArchive")
        if task.check and handler != "ZipArchive":
            return {"changed": False, "skipped": True, "msg": "as in Ansible, check mode skips a tar file"}
        attributes = Attributes.parse(task, mode, owner, group)
        wanted = Unpacking(path, folder, include, exclude, extra_opts, keep_newer, attributes)
        archive = ZipArchive(wanted) if handler == "ZipArchive" else TarArchive(task, wanted)
        require_within(folder, archive.members)
        result: Result = {"changed": not archive.is_unpacked()}
        if result["changed"] and not task.check:
            result.update(archive.unpack())
    result["changed"] |= _apply(task, attributes, folder, archive.members)
    if list_files:
        result["files"] = archive.names
    return {**result, "handler": handler, "src": without_password(src), "dest": task.expand(dest), **summary_of(folder)}


@contextlib.contextmanager
def _local_archive(task: Task, src: str, incoming: str | None, validate_certs: bool) -> Iterator[Path]:
    if not incoming and "://" not in src:
        if not task.path(src).is_file():
            raise Failed(f"there is no file {task.path(src)} on the node")
        yield task.path(src).absolute()
        return
    path = incoming_path(incoming or os.urandom(12).hex())
    try:
        if not incoming:
            from clusterctl.node.modules.transfers.http import download  # Slow to import.

            download(task, src, path, validate_certs)
        yield path
    finally:
        path.unlink(missing_ok=True)


def _apply(task: Task, attributes: Attributes, dest: Path, members: list[Member]) -> bool:
    """To the members, and to the folders at the top even where they are not members."""
    if all(each is None for each in attributes):
        return False
    paths = {PurePosixPath(member.name) for member in members}
    paths |= {PurePosixPath(*path.parts[:1]) for path in paths}
    changed = False
    for path in sorted(paths, reverse=True):  # A folder comes after its contents, since its mode may shut us out.
        with contextlib.suppress(FileNotFoundError):
            changed |= attributes.apply(task, dest / path, follow=not path.parts)
    return changed
