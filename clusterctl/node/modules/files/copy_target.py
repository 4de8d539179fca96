"""The node's half of `copy` and `template`: putting in place what the controller has."""

from __future__ import annotations

import hashlib
import io
import os
from pathlib import Path
from typing import BinaryIO, TypedDict

from clusterctl.node import blobs
from clusterctl.node.files import digest_of, md5_of
from clusterctl.node.modules.attributes import MAX_DIFF_BYTES, Attributes, diff_of
from clusterctl.node.modules.file_writer import Rejected, install, make_folders
from clusterctl.node.modules.files.description import summary_of
from clusterctl.node.modules.files.links import make_symbolic_link
from clusterctl.node.modules.task import Failed, Result, Task


class Placement(TypedDict):
    """The task's parameters that say how a file is put in place."""

    mode: str | int | None
    directory_mode: str | int | None
    owner: str | None
    group: str | None
    force: bool
    follow: bool
    backup: bool
    validate: str | None
    unsafe_writes: bool


class _Described(TypedDict):
    name: str  # Its path below `dest`, where that is a folder.
    checksum: str
    size: int
    mode: int | None  # For `mode: preserve`.
    secret: bool


class Offer(_Described, total=False):
    """A file. Without its content, the node answers with `needs` if that is wanted."""

    content: bytes
    incoming: str
    expected: str | None  # The task's own `checksum`.


def put_file(task: Task, *, dest: str, offer: Offer, placement: Placement) -> Result:
    path = task.path(dest)
    if dest.endswith("/") or path.is_dir():
        if not offer["name"]:
            raise Failed(f"{path} is a folder, and 'content' needs a file's name")
        path /= offer["name"]
        make_folders(task, path.parent, folder_attributes(task, placement))
    return _put(task, path, offer, placement, describe=True)


def put_tree(
    task: Task, *, dest: str, offers: list[Offer], folders: list[str], links: dict[str, str], placement: Placement
) -> Result:
    """`folders` leaves out the top one, which in Ansible gets the attributes only if it has to be made."""
    root, attributes = task.path(dest), folder_attributes(task, placement)
    results: list[Result] = []
    for name in folders:
        results.append({"changed": make_folders(task, root / name, attributes) or attributes.apply(task, root / name)})
    for name, target in links.items():
        make_folders(task, (root / name).parent, attributes)
        results.append({"changed": make_symbolic_link(task, root / name, target, force=True)})
    for offer in offers:
        make_folders(task, (root / offer["name"]).parent, attributes)
        results.append(_put(task, root / offer["name"], offer, placement, describe=False))
    return {**merged(results), "dest": os.path.join(task.expand(dest), "")}


def merged(results: list[Result]) -> Result:
    """Of the parts of a folder."""
    whole: Result = {"changed": any(each.get("changed") for each in results)}
    for key in ("needs", "diff"):
        values = [each[key] for each in results if key in each]
        if values:
            whole[key] = [item for value in values for item in (value if isinstance(value, list) else [value])]
    return whole


def folder_attributes(task: Task, placement: Placement) -> Attributes:
    return Attributes.parse(task, placement["directory_mode"], placement["owner"], placement["group"])


def file_attributes(task: Task, placement: Placement, source_mode: int | None) -> Attributes:
    mode = source_mode if placement["mode"] == "preserve" else placement["mode"]
    return Attributes.parse(task, mode, placement["owner"], placement["group"])


def destination(path: Path, placement: Placement) -> Path:
    return Path(os.path.realpath(path)) if placement["follow"] and path.is_symlink() else path


def holds(path: Path, size: int, checksum: str) -> bool:
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
        return False
    return path.stat().st_size in (size, 0) and digest_of(path, "sha1") == checksum  # Files in /proc claim no size.


def require_checksum(found: str, expected: str | None) -> None:
    if expected and found != expected:
        raise Failed(f"the source's SHA-1 is {found}, not the given one", checksum=found, expected_checksum=expected)


def write(task: Task, path: Path, content: BinaryIO, attributes: Attributes, placement: Placement) -> Result:
    if not path.parent.is_dir():
        raise Failed(f"the folder {path.parent} does not exist: create it first")
    backup_of = path if placement["backup"] else None
    try:
        return install(task, path, content, attributes, backup_of, placement["validate"], placement["unsafe_writes"])
    except Rejected as rejection:
        done = rejection.done
        raise Failed(rejection.problem, exit_status=done.returncode, stdout=done.stdout, stderr=done.stderr) from None


def _put(task: Task, given: Path, offer: Offer, placement: Placement, describe: bool) -> Result:
    path, checksum = destination(given, placement), offer["checksum"]
    if path.exists() and not placement["force"]:
        return {"changed": False, "dest": str(given)}
    attributes = file_attributes(task, placement, offer["mode"])
    result: Result = {"dest": str(path), "checksum": checksum}
    if holds(path, offer["size"], checksum):
        result.update(changed=attributes.apply(task, path), path=str(path))
        return {**result, **summary_of(path)} if describe else result
    is_shown = task.diff and not offer["secret"] and offer["size"] <= MAX_DIFF_BYTES
    if "content" not in offer and "incoming" not in offer and (is_shown or not task.check):
        return {"needs": [offer["name"]]}
    diff = diff_of(task, path, offer.get("content") if is_shown else None)
    if diff and offer["secret"]:
        diff["diff"].update(before="", after="(not shown: the source is encrypted)\n")
    if task.check:
        return {"changed": True, **diff}
    require_checksum(checksum, offer.get("expected"))
    try:
        with _content_of(offer) as content:
            result.update(write(task, path, content, attributes, placement), changed=True, **diff)
    except Failed as failure:
        raise Failed(failure.problem, checksum=checksum, **failure.values) from None
    if describe:
        result.update(summary_of(path), md5sum=md5_of(path))
    return result


def _content_of(offer: Offer) -> BinaryIO:
    if "content" in offer:
        blobs.require_same(hashlib.sha1(offer["content"]).hexdigest(), offer["checksum"])
        return io.BytesIO(offer["content"])
    staged = blobs.incoming_path(offer["incoming"])
    try:
        blobs.require_same(digest_of(staged, "sha1"), offer["checksum"])
        return staged.open("rb")
    finally:
        staged.unlink()
