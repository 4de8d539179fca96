"""Content in place of the links among a run's outputs, for as long as they are being uploaded.

Some programs would upload a link in place of its content, and others skip one that leads nowhere.
Run as a program, this puts the links back, since the job may count on them when it runs again.
"""

from __future__ import annotations

import hashlib
import os
import sys
from pathlib import Path
from typing import Iterator

from clusterctl.node import trees
from clusterctl.node.files import identity_of, read_json, remove_tree, replace_with_link, temporary_beside, write_json
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.programs.step import step_named
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.workdir.produced import Produced, dangling, locate, note_beside
from clusterctl.node.run.workers.environment import workdir_of


def main(path: Path) -> int:
    run = Produced(RunFolder(path))
    for top in locate(step_named(run.spec, *sys.argv[3:])["collect"] or [], workdir_of(run.spec["plan"])):
        try:
            put_back(_note_of(run, top))
        except (OSError, Refusal) as error:  # The upload has succeeded all the same.
            print(f"==> A link in {top} stays replaced with its content: {problem_of(error)}")
    return 0


def _note_of(run: Produced, top: str) -> Path:
    kind = f"links-{run.spec['id']}-{run.spec['plan']['node']}"
    return note_beside(Path(top), kind, workdir_of(run.spec["plan"]))


def replace(run: Produced, top: str) -> None:
    """Only the links that the run has made. The others are the user's, such as one that chooses a disk."""
    note = _note_of(run, top)
    replaced = read_json(note) or {}
    try:
        for found, needs_content in _links(run, top):
            if not run.is_new(found):
                if needs_content and found.path:
                    print(f"==> {found.location} is older than the run, and stays a link for the upload")
            elif problem := dangling(found, top):
                raise Refusal(problem)
            elif not (text := _text_of(found.location)):
                continue
            elif needs_content:
                _replace_with_content(Path(found.location))
                replaced[found.location] = [text, _signature(found.location)]
            elif found.link != text:
                replace_with_link(Path(found.location), found.link)
    finally:
        if replaced:
            write_json(note, replaced)


def _links(run: Produced, top: str) -> Iterator[tuple[trees.Found, bool]]:
    """Each, and whether it leaves the output."""
    if os.path.islink(top):
        found = trees.Found("", top, os.lstat(top), os.readlink(top))
        yield found, not run.is_as_synced(os.path.relpath(top, workdir_of(run.spec["plan"])), found)
    real = os.path.realpath(top)
    for found in list(trees.walk(top, follows=lambda _: False)):
        if found.link:
            yield found, not trees.is_within(os.path.realpath(found.location), real)


def _text_of(location: str) -> str | None:
    try:
        return os.readlink(location)
    except OSError:  # On shared storage, another node may have been quicker.
        return None


def put_back(note: Path) -> None:
    """Only where the content is still the copy that was made."""
    for location, (text, signature) in reversed(list((read_json(note) or {}).items())):
        path = Path(location)
        is_copy = path.exists() and not path.is_symlink() and _signature(location) == signature
        if is_copy and (path.parent / text).exists():
            path.rename(copy := temporary_beside(path))
            replace_with_link(path, text)
            _remove(copy)
    note.unlink(missing_ok=True)


def _signature(location: str) -> str:
    files = (found for found in trees.walk(location, follows=lambda _: False) if not os.path.isdir(found.location))
    return hashlib.sha256(ascii([(found.path, identity_of(found.status)) for found in files]).encode()).hexdigest()


def _replace_with_content(path: Path) -> None:
    if trees.is_within(str(path.parent.resolve()), os.path.realpath(path)) and path.is_symlink():
        raise Refusal(f"the link {path} leads to a folder above it")
    building = temporary_beside(path)
    try:
        content = list(trees.walk(str(path)))
        if problem := next(filter(None, (dangling(each, str(path)) for each in content)), None):
            raise Refusal(problem)
        trees.copy(content, str(building), may_link=True)
        if building.is_dir():
            path.unlink()
        building.replace(path)
    except OSError:
        if path.is_symlink():  # On shared storage, another node may have been quicker.
            raise
    finally:
        _remove(building)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove_tree(path)
    path.unlink(missing_ok=True)
