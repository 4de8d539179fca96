"""`copy` with `remote_src`: from one place on the node to another."""

from __future__ import annotations

import os
import stat
from pathlib import Path
from typing import Iterator

from clusterctl.node.files import digest_of, md5_of
from clusterctl.node.modules.attributes import MAX_DIFF_BYTES, Attributes, diff_of
from clusterctl.node.modules.file_writer import make_folders
from clusterctl.node.modules.files import copy_target
from clusterctl.node.modules.files.copy_target import Placement
from clusterctl.node.modules.files.description import summary_of
from clusterctl.node.modules.files.links import make_symbolic_link
from clusterctl.node.modules.task import Failed, Result, Task


def copy_on_node(
    task: Task, *, src: str, dest: str, placement: Placement, follow_links: bool, checksum: str | None
) -> Result:
    source, path = task.path(src), task.path(dest)
    if source.is_dir():
        return {**_copy_folder(task, task.expand(src), task.expand(dest), placement, follow_links), "src": str(source)}
    if not source.is_file():
        raise Failed(f"{source} is not a file or a folder on the node")
    found = digest_of(source, "sha1")
    copy_target.require_checksum(found, checksum)
    if dest.endswith("/") or path.is_dir():
        make_folders(task, path, copy_target.folder_attributes(task, placement))
        path /= source.name
    path = copy_target.destination(path, placement)
    result: Result = {"changed": False, "src": str(source), "dest": str(path)}
    if placement["force"] or not path.exists():
        attributes = copy_target.file_attributes(task, placement, stat.S_IMODE(source.stat().st_mode))
        result.update(checksum=found, md5sum=md5_of(source))
        result.update(_copy_file(task, source, found, path, attributes, placement))
    return {**result, **summary_of(path)}


def _copy_file(
    task: Task, source: Path, checksum: str, path: Path, attributes: Attributes, placement: Placement
) -> Result:
    size = source.stat().st_size
    if copy_target.holds(path, size, checksum):
        return {"changed": attributes.apply(task, path)}
    shown = source.read_bytes() if task.diff and size <= MAX_DIFF_BYTES else None
    result = {"changed": True, **diff_of(task, path, shown)}
    if not task.check:
        with source.open("rb") as content:
            result.update(copy_target.write(task, path, content, attributes, placement))
    return result


def _copy_folder(task: Task, src: str, dest: str, placement: Placement, follow_links: bool) -> Result:
    """As in Ansible, what is copied keeps its own mode, and `mode` goes to the top folder alone."""
    root = os.path.join(dest, os.path.basename(src))
    if Path(os.path.realpath(src)) in Path(os.path.realpath(root)).parents:
        raise Failed(f"{src} cannot be copied into itself")
    top = root if dest.endswith("/") or os.path.isdir(dest) else dest
    result: Result = {"dest": top, "checksum": None, "md5sum": None}
    if os.path.exists(top) and not placement["force"]:
        return {"changed": False, "dest": top, **summary_of(Path(top))}
    owners = Attributes.parse(task, None, placement["owner"], placement["group"])
    results = [{"changed": make_folders(task, Path(root), copy_target.folder_attributes(task, placement))}]
    results += _copy_contents(task, Path(src), Path(root), owners, placement, follow_links, ())
    if os.path.exists(top):
        attributes = copy_target.file_attributes(task, placement, stat.S_IMODE(os.stat(src).st_mode))
        results.append({"changed": attributes.apply(task, Path(top))})
    return {**copy_target.merged(results), **result, **summary_of(Path(top))}


def _copy_contents(
    task: Task,
    folder: Path,
    target: Path,
    owners: Attributes,
    placement: Placement,
    follow_links: bool,
    above: tuple[str, ...],
) -> Iterator[Result]:
    above = (*above, os.path.realpath(folder))
    for source in sorted(folder.iterdir()):
        path = target / source.name
        if source.is_symlink() and not (follow_links and source.exists() and os.path.realpath(source) not in above):
            yield {"changed": make_symbolic_link(task, path, os.readlink(source), force=True)}
            yield {"changed": path.is_symlink() and owners.apply(task, path, follow=False)}
            continue
        like_source = owners._replace(mode=stat.S_IMODE(source.stat().st_mode))
        if source.is_dir():
            is_new = make_folders(task, path, owners._replace(mode=0o700))
            yield from _copy_contents(task, source, path, owners, placement, follow_links, above)
            # Only now, since the mode may forbid writing.
            yield {"changed": (path.exists() and (like_source if is_new else owners).apply(task, path)) or is_new}
        elif source.is_file():
            checksum = digest_of(source, "sha1")
            if copy_target.holds(path, source.stat().st_size, checksum):
                yield {"changed": owners.apply(task, path)}
            else:
                yield _copy_file(task, source, checksum, path, like_source, placement)
        else:
            raise Failed(f"{source} is not a file, a folder or a link, so it cannot be copied")
