"""Giving a run its record and its working directory on one node, at the launch and again at a restart."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path
from typing import Any, TypedDict

from clusterctl.node import blobs
from clusterctl.node.files import digest_of, read_json, remove_tree, temporary_beside, write_json
from clusterctl.node.refusal import Refusal, describe_os_error
from clusterctl.node.run import pinning, succession, sweeping
from clusterctl.node.run.checkpoints.settings import Settings
from clusterctl.node.run.furnishing import furnish
from clusterctl.node.run.record import RunFolder, Spec


class Origin(TypedDict):
    """What `restart` needs, from whichever machine it is run."""

    job: dict[str, Any]
    limit: str | None
    code: list[blobs.Entry]


def install(spec: Spec, origin: Origin, version: str, old_workdir: str | None = None) -> None:
    """`version` is that of the node code. `old_workdir` has files of another run, which this one starts with."""
    folder = RunFolder.of(spec["id"])
    sweeping.sweep()
    lay_down(folder, spec, origin, version, old_workdir)
    furnish(folder, spec)
    folder.note("synced", attempt=spec["first_attempt"])


def lay_down(folder: RunFolder, spec: Spec, origin: Origin, version: str, old_workdir: str | None) -> None:
    """All that does not depend on which of the run's nodes this is."""
    earlier_code = _make_way(folder, spec)
    with succession.locked(folder):
        earlier = read_json(folder.spec_file) or {}
        is_taken = earlier.get("first_attempt", 0) >= spec["first_attempt"]
        if is_taken or succession.latest_launch(folder) > spec["first_attempt"] or folder.is_alive("supervisor"):
            raise Refusal("someone else is restarting this run", "See how that goes with 'clusterctl status'.")
        # First, so that whatever an interrupted launch leaves behind can be found and cleaned.
        write_json(folder.spec_file, {**spec, "former_checkpoints": earlier.get("checkpoints")})
    for leftover in (folder.attempt_file, folder.stop_file, folder.swept_file):
        leftover.unlink(missing_ok=True)
    pinning.pin(version, folder.code_file)
    if spec["owns_workdir"] and spec["recipe"]:
        workdir = Path(spec["plan"]["workdir"])
        if not workdir.is_dir():
            _make_workdir(workdir, origin["code"], old_workdir)
        elif earlier_code is not None:
            _change_code(workdir, earlier_code, origin["code"], f".before-attempt-{spec['first_attempt']}")
    write_json(folder.origin_file, origin if spec["recipe"] else {**origin, "code": earlier_code or origin["code"]})
    blobs.prune()


def _make_way(folder: RunFolder, spec: Spec) -> list[blobs.Entry] | None:
    """Gives the code that the run had here, if this is a restart on a node that it knows."""
    try:
        folder.path.mkdir(parents=True)
        return None
    except FileExistsError:
        earlier = read_json(folder.spec_file) or {}
    if spec["first_attempt"] == 1 or earlier.get("plan", spec["plan"])["node"] != spec["plan"]["node"]:
        problem = "is the same machine and account as another node of this run"
        raise Refusal(problem, "List each machine once in the inventory.")
    return list((read_json(folder.origin_file) or {}).get("code", []))


def _make_workdir(workdir: Path, code: list[blobs.Entry], old_workdir: str | None) -> None:
    building = temporary_beside(workdir)
    try:
        building.mkdir(parents=True)
        blobs.materialize(code, building)
        if old_workdir:
            _add_missing(Path(old_workdir), building)
        building.rename(workdir)
    except OSError as error:
        remove_tree(building)
        # On shared storage, another node may have been quicker.
        if not workdir.is_dir():
            problem = f"cannot fill a working directory in {workdir.parent}: {error.strerror}"
            raise Refusal(problem, "Make room there, or set another 'work_root' in the inventory.") from None


def _add_missing(source: Path, target: Path) -> None:
    """Copies, not links: the new run may write over them."""
    for path in source.iterdir():
        copy = target / path.name
        if path.is_dir() and not path.is_symlink() and not copy.is_symlink() and not copy.is_file():
            copy.mkdir(exist_ok=True)
            _add_missing(path, copy)
        elif not os.path.lexists(copy) and (path.is_symlink() or path.is_file()):
            shutil.copy2(path, copy, follow_symlinks=False)


def _change_code(workdir: Path, old: list[blobs.Entry], new: list[blobs.Entry], aside_suffix: str) -> None:
    """Only what was edited on the controller is touched, so what the job made or changed stays."""
    before = {entry["path"]: entry for entry in old}
    kept = {entry["path"] for entry in new}
    try:
        for entry in old:
            path = workdir / entry["path"]
            with contextlib.suppress(FileNotFoundError):  # On shared storage, another node may have been quicker.
                if entry["path"] not in kept and path.is_file() and digest_of(path) == entry.get("digest"):
                    path.unlink()
        for entry in (each for each in new if before.get(each["path"]) != each):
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


def _keep_as(path: Path, aside: Path) -> None:
    """Not by renaming: on shared storage, a slower node would put the new file in the kept one's place."""
    try:
        os.link(path, aside)
    except OSError:
        if not aside.exists():
            shutil.copy2(path, aside)


def keep_checkpoints(run_id: str, settings: Settings) -> None:
    folder = RunFolder.of(run_id)
    spec = read_json(folder.spec_file)
    former = spec["former_checkpoints"]
    # The run may have ended before it took over what it inherits.
    if former and former["folder"] == settings["folder"] and not settings["inherit"]:
        settings["inherit"] = former["inherit"]
    write_json(folder.spec_file, {**spec, "checkpoints": settings})


def read_origin(run_id: str) -> tuple[Origin | None, Spec]:
    folder = RunFolder.of(run_id)
    return read_json(folder.origin_file), folder.launched_spec()
