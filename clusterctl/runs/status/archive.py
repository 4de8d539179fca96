"""A run's records and logs, kept on this machine. docs/formats.md describes the folder."""

import contextlib
import re
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import platformdirs

from clusterctl.errors import BadInput, ClusterctlError, NodeError, Place
from clusterctl.fleet import Fleet
from clusterctl.inventory.login import Login
from clusterctl.inventory.model import Inventory, Node, valid_name
from clusterctl.node.files import replacing, write_json
from clusterctl.node.run.logs import log_index
from clusterctl.node.run.model.spec import FORMAT
from clusterctl.node.run.record import export
from clusterctl.node.run.record.migration import load_record
from clusterctl.runs.status.log_sources import LogSources, spans_of
from clusterctl.runs.status.view import RunState, RunStatus, summarise
from clusterctl.session.remote import Session

MANIFEST = "archive.json"
# The names come from a node.
_FILE = re.compile(r"(logs/)?\w[\w.-]*")


def default_folder() -> Path:
    return platformdirs.user_data_path("clusterctl") / "archives"


def is_archive(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


async def save(fleet: Fleet, run: RunStatus, folder: Path) -> dict[str, NodeError]:
    """Adds to an earlier copy, and removes nothing from it. Returns the nodes that could not be read."""
    if not run.node_views:
        raise ClusterctlError(f"{run.id} has nothing to save, as it has not been on any node")
    earlier = _manifest(folder) if is_archive(folder) else None
    if (earlier["spec"]["id"] != run.id) if earlier else (folder.is_dir() and any(folder.iterdir())):
        raise BadInput(f"{folder} holds something other than an archive of {run.id}", "Name another with --to.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    manifest = {"format": FORMAT, "saved": time.time(), "spec": run.spec, "node_views": {}}
    # Only Slurm knew of these.
    manifest["outcome"] = {"state": run.state, "cause": run.cause, "ended": run.ended} if run.slurm else {}
    # First, so that the next try knows an interrupted copy for ours.
    write_json(folder / MANIFEST, earlier or manifest)

    async def copy(name: str) -> None:
        await _save_record(await fleet.session(run.hosts[name]), run.record_on(name), _folder_of(name, folder))

    async def add_copies(name: str) -> None:
        """Those with lines that the node itself did not give."""
        found = sources.of(name)
        saved = log_index.index_of(str(_folder_of(name, folder).resolve()))
        own = [each._replace(files=saved) for each in found if not each.is_copy and name in copied.values]
        copies = [each for each in found if each.is_copy and each.holder in copied.values]
        used = [span.source for span in spans_of([*own, *copies])]
        for source in filter(used.__contains__, copies):
            target = _folder_of(source.holder, folder) / "copies" / f"{valid_name(name)}.{source.files['first']:d}"
            await _save_record(source.session, source.record, target)

    # First, so that no copy of a live log seems to be ahead of what is then saved.
    with LogSources(fleet, run) as sources:
        await sources.survey()
    copied = await fleet.each_named(run.node_views, copy)
    added = await fleet.each_named(sources.names, add_copies)
    node_views = (earlier["node_views"] if earlier else {}) | {name: run.node_views[name] for name in copied.values}
    write_json(folder / MANIFEST, manifest | {"node_views": node_views})
    return {**added.errors, **run.unreachable, **copied.errors}


def _folder_of(name: str, archive: Path) -> Path:
    return archive / "nodes" / valid_name(name)


async def _save_record(session: Session, record: str, folder: Path) -> None:
    for path, size in (await session.call(export.sizes, record)).items():
        if not _FILE.fullmatch(path):
            continue
        target = folder / path
        # After a power cut, the node may have less of a file than was saved before.
        if path.endswith(".log") and target.exists() and (export.size_of_lines(target) or 0) >= size:
            continue
        if (data := await session.call(export.piece, record, path, 0)) is not None:
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target) as file:
                while data and file.write(data) and file.tell() < size and not path.endswith(".json"):
                    data = await session.call(export.piece, record, path, file.tell())


def _manifest(folder: Path) -> dict[str, Any]:
    manifest, place = load_record(folder / MANIFEST), Place(str(folder / MANIFEST))
    if not manifest or not isinstance(manifest.get("format"), int):
        raise _damaged(place)
    if manifest["format"] > FORMAT:
        raise BadInput(f"is in format {manifest['format']}; this clusterctl reads up to {FORMAT}", "Upgrade it.", place)
    if not isinstance(manifest.get("spec"), dict) or "id" not in manifest["spec"] or "node_views" not in manifest:
        raise _damaged(place)
    return dict(manifest)


def _damaged(place: Place) -> BadInput:
    return BadInput("is damaged, or unfinished", "Save the run again. The logs under nodes/ are plain text.", place)


def load(folder: Path) -> tuple[Inventory, RunStatus]:
    """The run as it was when it was saved. Its records are read through one node, which is this machine."""
    manifest, place = _manifest(folder), Place(str(folder / MANIFEST))
    here = Node("archive", Login("localhost", is_local=True), place)
    try:
        node_views = {
            name: {**each, "record": str(_folder_of(name, folder.resolve()))}
            for name, each in manifest["node_views"].items()
        }
        spec = manifest["spec"]
        hosts = {name: replace(here, name=name, via=here) for name in node_views}
        absent = NodeError("did not answer when the run was saved")
        unreachable = {name: absent for name in spec["members"] if name not in node_views}
        run = summarise(spec, node_views, hosts, unreachable, manifest["saved"])  # type: ignore[arg-type]
        if not node_views:
            raise _damaged(place)
        outcome = manifest.get("outcome") and {
            **manifest["outcome"],
            "state": RunState(manifest["outcome"]["state"]),
            "warnings": [],
        }
        return Inventory(folder, (here,)), replace(run, saved=manifest["saved"], **outcome or {})
    except (KeyError, TypeError, AttributeError, ValueError):
        raise _damaged(place) from None


def saved_runs() -> dict[str, tuple[Inventory, RunStatus]]:
    """Those in the default folder, oldest first."""
    found = []
    for manifest in default_folder().glob(f"*/{MANIFEST}"):
        with contextlib.suppress(BadInput):  # Naming its folder shows what is wrong with it.
            found.append(load(manifest.parent))
    return {run.id: (inventory, run) for inventory, run in sorted(found, key=lambda each: each[1].spec["created"])}
