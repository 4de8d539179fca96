"""Git checkouts. One is replaced only while it holds nothing but what bootstrap and its builds put there."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import tarfile
from pathlib import Path
from typing import Callable, Iterator

from clusterctl.node.environments import credentials
from clusterctl.node.environments.model import Checkout
from clusterctl.node.environments.runner import ProgramFailed, Runner
from clusterctl.node.files import replacing, write_json
from clusterctl.node.refusal import Refusal

_RECORD = ".git/clusterctl.json"
# Merely using a checkout changes these.
_UNWATCHED = {_RECORD, ".git/index", ".git/FETCH_HEAD"}


def clone(checkout: Checkout, folder: Path, runner: Runner) -> None:
    def git(*words: str) -> None:
        argv = ["git", *credentials.git_options(runner.access, runner.private), "-c", "gc.auto=0", *words]
        runner.run(argv, f"git {words[0]} of {checkout['repo']}", folder)

    if not shutil.which("git", path=runner.env.get("PATH")):
        raise Refusal(f"git is needed for the checkout {checkout['name']}. Install it.")
    folder.mkdir(parents=True)
    git("init", "--quiet")
    git("remote", "add", "origin", checkout["repo"])
    try:
        git("fetch", "--depth=1", "origin", checkout["commit"])
    except ProgramFailed:  # Not every server gives a single commit.
        git("fetch", "--quiet", "--tags", "origin")
    try:
        git("checkout", "--quiet", "--detach", f"{checkout['commit']}^{{commit}}")
    except ProgramFailed as failure:
        problem = f"cannot check out the commit {checkout['commit']} of {checkout['repo']}."
        raise ProgramFailed(problem, failure.output) from None
    if checkout["submodules"] and (folder / ".gitmodules").exists():
        git("submodule", "update", "--init", "--recursive")


def pack(folder: Path, archive: Path) -> None:
    def unowned(member: tarfile.TarInfo) -> tarfile.TarInfo:
        member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
        return member

    archive.parent.mkdir(parents=True, exist_ok=True)
    with replacing(archive, 0o666) as file, tarfile.open(fileobj=file, mode="w") as tar:
        tar.add(folder, ".", filter=unowned)


def unpack(archive: Path, folder: Path) -> None:
    with tarfile.open(archive) as tar:
        # The controller packed it, and a repository may hold links that lead anywhere.
        tar.extraction_filter = lambda member, path: member
        tar.extractall(folder)


def provide(checkout: Checkout, folder: Path, will_build: bool, make_fresh: Callable[[Path], None]) -> None:
    """A build that starts over gets a clean copy if nothing is lost by that."""
    if os.path.lexists(folder):
        if not (folder / _RECORD).is_file():
            raise Refusal(f"{folder} was not made by bootstrap, so it is left alone. Move it away.")
        record = json.loads((folder / _RECORD).read_text())
        is_right = (record["commit"], record["submodules"]) == (checkout["commit"], checkout["submodules"])
        if is_right and not (will_build and record["is_built"]):
            return
        if edits := _edits(folder):
            if is_right:
                return
            shown = ", ".join(sorted(edits, key=lambda path: (path.startswith(".git/"), path))[:3])
            raise Refusal(
                f"{folder} has changes that may be yours ({shown}), so it is not moved to {checkout['commit'][:12]}.\n"
                "Move the folder away, and run bootstrap again."
            )
    fresh, old = (folder.with_name(f".{folder.name}.{state}") for state in ("fresh", "old"))
    for leftover in (fresh, old):
        shutil.rmtree(leftover, ignore_errors=True)
    make_fresh(fresh)
    facts = {"commit": checkout["commit"], "submodules": checkout["submodules"], "is_built": False}
    write_json(fresh / _RECORD, {**facts, "files": _files(fresh)})
    if folder.exists():
        folder.rename(old)
    fresh.rename(folder)
    shutil.rmtree(old, ignore_errors=True)


@contextlib.contextmanager
def building_in(folder: Path) -> Iterator[None]:
    """What changes meanwhile is the build's. What had changed before stays the user's."""
    edits = _edits(folder)
    try:
        yield
    finally:
        if (folder / _RECORD).is_file():
            record = json.loads((folder / _RECORD).read_text())
            files = {**_files(folder), **dict.fromkeys(edits, "edited")}
            write_json(folder / _RECORD, {**record, "is_built": True, "files": files})


def _edits(folder: Path) -> set[str]:
    known, now = json.loads((folder / _RECORD).read_text())["files"], _files(folder)
    return {path for path in {*known, *now} if known.get(path) != now.get(path)}


def _files(folder: Path) -> dict[str, str]:
    """Ignored files and git's own count too: they may be checkpoints, or commits on another branch."""
    files = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for name in names + [name for name in folders if os.path.islink(os.path.join(parent, name))]:
            status = os.lstat(path := os.path.join(parent, name))
            inner = os.path.relpath(path, folder)
            if inner not in _UNWATCHED and not (inner.startswith(".git/modules/") and name == "index"):
                files[inner] = f"{status.st_size} {status.st_mtime_ns}"
    return files
