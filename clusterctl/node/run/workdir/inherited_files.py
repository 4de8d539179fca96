"""Starting from the files of a run that had no `checkpoints`: which come from that run, and which from the new code."""

from __future__ import annotations

import os
import stat
from typing import Collection, Iterator, Mapping, TypedDict

from clusterctl.node.blobs import Entry, is_source
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.workdir.produced import Produced, walk_workdir


class Comparison(TypedDict):
    workdir: str
    superseded: list[str]  # Of the new code: what the old run left at that path counts, even if that is nothing.
    edited: list[str]  # Those of them that the controller has changed or added since.
    made: list[str]  # Of the new code and the old: what the old run wrote.
    saved_in: list[str]  # The folders that it wrote in, and that had no code.
    removed: list[str]  # Of the old run's code: untouched there, and gone from the controller.


def folders_above(path: str) -> Iterator[str]:
    while path := os.path.dirname(path):
        yield path


def _content(entry: Entry | None) -> str | None:
    return entry.get("digest") or entry.get("link") if entry else None


def saved_in(given: Collection[str], made: Collection[str]) -> set[str]:
    """A checkpoint that was added to such a folder would be taken for the newest."""
    has_code = {folder for path in given if is_source(path) for folder in folders_above(path)}
    return {folder for path in made for folder in folders_above(path)} - has_code


def superseded(
    new: list[Entry], given: Mapping[str, Entry], present: Collection[str], made: Collection[str]
) -> Iterator[Entry]:
    """`given` is what the old run started with, `present` what it ended with, and `made` the files that it wrote."""
    folders = saved_in(given, made)
    asked_for = {entry["path"] for entry in new if entry.get("is_asked_for")}
    for entry in new:
        path, above = entry["path"], set(folders_above(entry["path"]))
        is_saved = not above.isdisjoint(folders)
        if path in asked_for or above & asked_for:
            continue
        if path not in present:
            is_deleted = path in given and _content(given[path]) == _content(entry) and not is_source(path)
            is_superseded = is_saved or is_deleted
        elif path in made:
            is_superseded = is_saved or not is_source(path)
        else:
            is_superseded = path in folders and bool(_content(entry))
        if is_superseded:
            yield entry


def compare(record: str, code: list[Entry], synced_from: str | None, is_restart: bool) -> Comparison | None:
    """None if the run has no files here, or is restarted with the code that it has."""
    folder = RunFolder.of(record)
    if not folder.spec_file.exists() or not os.path.isdir((old := Produced(folder)).workdir):
        return None
    if is_restart and code == list(old.given.values()):
        return None
    present = {found.path: found for found in walk_workdir(old.workdir)}
    files = {path: found for path, found in present.items() if not stat.S_ISDIR(found.status.st_mode)}
    files = {path: found for path, found in files.items() if path not in old.spec["plan"]["files"]}
    given = old.given
    if old.spec["owns_workdir"]:
        made = {path for path, found in files.items() if not old.is_as_synced(path, found)}
    else:
        made = {path for path, found in files.items() if old.is_new(found)}
        given = {path: {"path": path, "mode": 0} for path in files.keys() - made}
    lost = list(superseded(code, given, present, made))
    # Code from another folder, such as an evaluation's, may well read what the old run was given.
    gone = files.keys() - made - {entry["path"] for entry in code} if synced_from == old.synced_from else set()
    return {
        "workdir": old.workdir,
        "superseded": [entry["path"] for entry in lost],
        "edited": [each["path"] for each in lost if _content(each) not in (None, _content(given.get(each["path"])))],
        "made": sorted(made & {*given, *(entry["path"] for entry in code)}),
        "saved_in": sorted(saved_in(given, made) & {entry["path"] for entry in code}),
        "removed": sorted(gone & old.given.keys()),
    }
