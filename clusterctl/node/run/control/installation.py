"""Giving a run its record and its working directory on one node, at the launch and again at a restart."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Collection, TypedDict

from clusterctl.node import blobs
from clusterctl.node.files import read_json, write_json
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.checkpoints import Settings
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.record import pinned_code, succession
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.slots import orphans
from clusterctl.node.run.workdir import code_files
from clusterctl.node.run.workers.generated_files import write_generated_files


class Origin(TypedDict):
    """What `restart` needs, from whichever machine it is run."""

    job: dict[str, Any]
    limit: str | None
    code: list[blobs.Entry]


def install(
    spec: Spec, origin: Origin, version: str, old_workdir: str | None = None, without: Collection[str] = ()
) -> list[str]:
    """`version` is that of the node code. Gives warnings.

    `old_workdir` has files of another run, which this one starts with, but for those in `without`.
    """
    folder = RunFolder.of(spec["id"])
    orphans.sweep()
    install_record(folder, spec, origin, version, old_workdir, without)
    write_generated_files(folder, spec)
    warnings = code_files.check_links(spec["plan"], origin["code"]) if spec["node_template"] else []
    folder.note("synced", attempt=spec["first_attempt"])
    return warnings


def install_record(
    folder: RunFolder, spec: Spec, origin: Origin, version: str, old_workdir: str | None, without: Collection[str]
) -> None:
    """All that does not depend on which of the run's nodes this is."""
    earlier_code = _make_folder(folder, spec)
    with succession.locked(folder):
        earlier = folder.find_spec()
        is_taken = earlier and earlier["first_attempt"] >= spec["first_attempt"]
        if is_taken or succession.latest_launch(folder) > spec["first_attempt"] or folder.is_alive("supervisor"):
            raise Refusal("someone else is restarting this run", "See how that goes with 'clusterctl status'.")
        # First, so that whatever an interrupted launch leaves behind can be found and cleaned.
        write_json(folder.spec_file, {**spec, "former_checkpoints": earlier and earlier["checkpoints"]})
    for leftover in (folder.attempt_file, folder.stop_file, folder.swept_file):
        leftover.unlink(missing_ok=True)
    pinned_code.pin(version, folder.code_file)
    if spec["owns_workdir"] and spec["node_template"]:
        path = Path(spec["plan"]["workdir"])
        if not path.is_dir():
            code_files.make(path, origin["code"], old_workdir, without)
        elif earlier_code is not None:
            code_files.change_code(path, earlier_code, origin["code"], f".before-attempt-{spec['first_attempt']}")
    code = origin["code"] if spec["node_template"] else earlier_code or origin["code"]
    write_json(folder.origin_file, {**origin, "code": code})
    blobs.release()
    blobs.prune()


def _make_folder(folder: RunFolder, spec: Spec) -> list[blobs.Entry] | None:
    """Gives the code that the run had here, if this is a restart on a node that it knows."""
    try:
        folder.path.mkdir(parents=True)
        return None
    except FileExistsError:
        earlier = folder.find_spec() or spec
    if spec["first_attempt"] == 1 or earlier["plan"]["node"] != spec["plan"]["node"]:
        problem = "is the same machine and account as another node of this run"
        raise Refusal(problem, "List each machine once in the inventory.")
    return list((read_json(folder.origin_file) or {}).get("code", []))


def keep_checkpoints(run_id: str, settings: Settings) -> None:
    folder = RunFolder.of(run_id)
    spec = folder.launched_spec()
    former = spec.get("former_checkpoints")
    # The run may have ended before it took over what it inherits.
    if former and former["folder"] == settings["folder"] and not settings["inherit"]:
        settings["inherit"] = former["inherit"]
    write_json(folder.spec_file, {**spec, "checkpoints": settings})


def read_origin(run_id: str) -> tuple[Origin | None, Spec]:
    folder = RunFolder.of(run_id)
    return read_json(folder.origin_file), folder.launched_spec()
