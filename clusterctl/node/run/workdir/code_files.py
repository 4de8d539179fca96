"""A run's own working directory: filling it, and bringing its code up to date."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path
from typing import Collection

from clusterctl.node import blobs, trees
from clusterctl.node.files import digest_of, make_private, remove_tree, temporary_beside
from clusterctl.node.refusal import Refusal, describe_os_error
from clusterctl.node.run.model.plan import NodePlan
from clusterctl.node.run.workdir.produced import walk_workdir


def make(workdir: Path, code: list[blobs.Entry], old_workdir: str | None, without: Collection[str]) -> None:
    """It also gets what `old_workdir` has and the code lacks, but for the paths in `without`."""
    building = temporary_beside(workdir)
    try:
        building.mkdir(0o700, parents=True)
        blobs.materialize(code, building)
        if old_workdir:
            _add_missing(old_workdir, building, set(without))
        building.rename(workdir)
    except OSError as error:
        remove_tree(building)
        # On shared storage, another node may have been quicker.
        if not workdir.is_dir():
            problem = f"cannot fill a working directory in {workdir.parent}: {error.strerror}"
            raise Refusal(problem, "Make room there, or set another 'work_root' in the inventory.") from None


def _add_missing(old_workdir: str, target: Path, without: set[str]) -> None:
    """Copies, not links: the new run may write over them."""
    folders = {""}

    def is_missing(found: trees.Found) -> bool:
        if not found.path or found.path in without or os.path.dirname(found.path) not in folders:
            return False
        copy = target / found.path
        if not copy.is_symlink() and not copy.is_file():
            folders.add(found.path)
        return not os.path.lexists(copy)

    trees.copy(filter(is_missing, walk_workdir(old_workdir)), str(target))


def change_code(workdir: Path, old: list[blobs.Entry], new: list[blobs.Entry], aside_suffix: str) -> None:
    """Only what was edited on the controller is touched, so what the job made or changed stays."""
    before = {entry["path"]: entry for entry in old}
    now = {entry["path"]: entry for entry in new}
    try:
        make_private(workdir)
        for entry in old:
            path = workdir / entry["path"]
            with contextlib.suppress(FileNotFoundError):  # On shared storage, another node may have been quicker.
                # A link that has become a folder would otherwise be written through.
                if "link" in entry and "link" not in now.get(entry["path"], {}):
                    if path.is_symlink() and os.readlink(path) == entry["link"]:
                        path.unlink()
                elif entry["path"] not in now and path.is_file() and digest_of(path) == entry.get("digest"):
                    path.unlink()
        for entry in (each for each in new if _differs(each, before.get(each["path"]))):
            path = workdir / entry["path"]
            if "digest" in entry or "link" in entry:
                temporary = temporary_beside(path)
                path.parent.mkdir(parents=True, exist_ok=True)
                blobs.materialize([{**entry, "path": temporary.name}], path.parent)
                sent = (entry.get("digest"), before.get(entry["path"], entry).get("digest"))
                if path.is_file() and not path.is_symlink() and digest_of(path) not in sent:
                    _keep_as(path, path.with_name(path.name + aside_suffix))
                temporary.replace(path)
            else:
                path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Refusal(f"cannot bring the code up to date: {describe_os_error(error)}") from None


def _differs(entry: blobs.Entry, earlier: blobs.Entry | None) -> bool:
    return not earlier or any(entry.get(key) != earlier.get(key) for key in ("digest", "link", "mode"))


def _keep_as(path: Path, aside: Path) -> None:
    """Not by renaming: on shared storage, a slower node would put the new file in the kept one's place."""
    try:
        os.link(path, aside)
    except OSError:
        if not aside.exists():
            shutil.copy2(path, aside)


def check_links(plan: NodePlan, code: list[blobs.Entry]) -> list[str]:
    """Refuses a link that works on the controller and not here. Gives it as a warning where the job may mend it."""
    links = (entry for entry in code if entry.get("needs_target"))
    broken = (entry for entry in links if not os.path.exists(os.path.join(plan["workdir"], entry["path"])))
    problems = [f"the synced link {entry['path']} leads to {entry['link']}, which is not there" for entry in broken]
    if problems and not plan["before"] and not plan["container"] and plan["ranks"]:
        fix = (
            "Send that with 'clusterctl push'. To have it synced, make the link relative and do not ignore its "
            "target. If the job does not need the link, list it in .clusterctlignore."
        )
        raise Refusal(problems[0], fix)
    return problems
