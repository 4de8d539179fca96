"""One run's store of parts on one node. It lies beside the job's folder, so that a hard link can pin a file.

A part is a folder with `files/` and `manifest.json`. It gets its name only once all of it is on the disk, so that a
power cut leaves it whole or leaves it out.
"""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import Any, Iterable

from clusterctl.node.files import read_json, remove_tree, size_of_tree, sync, temporary_beside, write_json
from clusterctl.node.messages import encode
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.checkpoints import format1
from clusterctl.node.run.checkpoints.disk import sync_all
from clusterctl.node.run.checkpoints.listing import Listing, file_at, signature
from clusterctl.node.run.checkpoints.parts import (
    FORMAT,
    AttemptRecord,
    Manifest,
    TooNew,
    checked_manifest,
    id_of,
    require_known,
)
from clusterctl.node.run.model.checkpoints import Part, Settings

_MANIFEST = "manifest.json"


def store_of(run_id: str, settings: Settings) -> Path:
    return store_beside(Path(settings["folder"]), run_id)


def store_beside(folder: Path, run_id: str) -> Path:
    name = f".clusterctl-vault-{run_id}"
    beside, inside = folder.parent / name, folder / name
    if found := next(filter(os.path.isdir, (beside, inside)), None):
        return found
    is_apart = os.path.isdir(folder) and (os.path.ismount(folder) or not os.access(folder.parent, os.W_OK))
    return inside if is_apart else beside


def passing_purpose() -> str:
    """For files that this process is gathering, and will itself admit or drop."""
    return f"{os.urandom(4).hex()}-{os.getpid()}"


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._parts = path / "parts"

    def _names(self) -> list[str]:
        return sorted(os.listdir(self._parts)) if os.path.isdir(self._parts) else []

    def _ids_of(self, attempt: int, node_rank: int) -> list[str]:
        return [name for name in self._names() if name.startswith(f"{attempt:d}_{node_rank:d}_") and "." not in name]

    def manifest(self, part_id: str) -> Manifest | None:
        """None unless every file is as it was when the part was finished. Its logs are given as they are now."""
        try:
            manifest = checked_manifest(format1.upgraded_manifest(read_json(self._parts / part_id / _MANIFEST)))
        except TooNew:
            raise
        except Refusal:
            return None
        files, sources = manifest["files"], self.sources(manifest)
        for path in files.keys() & manifest["logs"]:
            if now := file_at(sources[path]):
                files[path] = now
            else:
                del files[path]
        is_intact = all(file.is_same(file_at(sources[path])) for path, file in files.items())
        return manifest if is_intact else None

    def manifests(self) -> list[Manifest]:
        return list(filter(None, (self.manifest(name) for name in self._names() if "." not in name)))

    def latest(self, attempt: int, node_rank: int) -> list[Manifest]:
        """One node's last two parts, which its next one may share files with."""
        ids = sorted(self._ids_of(attempt, node_rank), key=lambda name: int(name.split("_")[2]))
        return list(filter(None, map(self.manifest, ids[-2:])))

    def root_of(self, manifest: Manifest) -> Path:
        return Path(manifest["root"] or self._parts / id_of(manifest["part"]) / "files")

    def sources(self, manifest: Manifest) -> dict[str, str]:
        """Where each of its files is."""
        root, unpinned = str(self.root_of(manifest)), manifest["unpinned"]
        return {path: unpinned.get(path) or f"{root}/{path}" for path in manifest["files"]}

    def source_of(self, manifest: Manifest, path: str) -> Path:
        return Path(manifest["unpinned"].get(path) or self.root_of(manifest) / path)

    def spool(self, attempt: int, node_rank: int) -> Path:
        """Where single files are kept until they are known to belong to a part."""
        return self._parts / f"{attempt:d}_{node_rank:d}_0.spool"

    def staging(self, part: Part, purpose: str) -> Path:
        """Where a part's files are gathered, until `admit`."""
        path = self._parts / f"{id_of(part)}.{purpose}" / "files"
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def admit(self, manifest: Manifest, staging: Path, originals: Iterable[str] = ()) -> None:
        """`originals` are other files to put on the disk along with it."""
        (described := staging.parent / _MANIFEST).write_bytes(encode(manifest))
        root = str(staging)
        staged = {} if manifest["root"] else {f"{root}/{path}": file for path, file in manifest["files"].items()}
        sync_all([str(described), *originals, *(path for path, file in staged.items() if not file.link)], staged)
        part_id = id_of(manifest["part"])
        present = self.manifest(part_id)
        if not present or (present["root"] and not manifest["root"]):
            self.drop(part_id)
        try:
            staging.parent.rename(self._parts / part_id)
        except OSError:
            if not self.manifest(part_id):
                raise
            remove_tree(staging.parent)
        sync(self._parts)

    def refer(self, manifest: Manifest, root: Path) -> None:
        """Add a part whose files stay where they are, in `root`."""
        self.admit({**manifest, "root": str(root)}, self.staging(manifest["part"], passing_purpose()))

    def drop(self, part_id: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            (self._parts / part_id / _MANIFEST).unlink()
        remove_tree(self._parts / part_id)

    def staged_size(self, purpose: str) -> int:
        return sum(size_of_tree(self._parts / name) for name in self._names() if name.endswith(f".{purpose}"))

    def drop_staged(self, purpose: str) -> None:
        for name in self._names():
            if name.endswith(f".{purpose}"):
                self.drop(name)

    def drop_others(self, attempt: int, node_rank: int, kept: list[str]) -> None:
        for part_id in set(self._ids_of(attempt, node_rank)) - set(kept):
            self.drop(part_id)

    def drop_before(self, attempt: int, with_parts: bool) -> None:
        """What is unfinished always goes, unless this process is still at work on it."""
        for name in self._names():
            is_earlier = not name.startswith(".") and int(name.partition("_")[0]) < attempt
            is_earlier &= not name.endswith(f"-{os.getpid()}")
            if is_earlier and (with_parts or "." in name or not (self._parts / name / _MANIFEST).exists()):
                self.drop(name)

    def records(self) -> list[AttemptRecord]:
        records = format1.records_in(self.path)
        for record in filter(None, map(read_json, sorted(self.path.glob("attempt_*.json")))):
            require_known(record["format"])
            records.append(record)
        return records

    def write_record(self, record: AttemptRecord) -> None:
        self.write(f"attempt_{record['attempt']}_{record['writer_info']['node_rank']}", record)

    def origin(self, listing: Listing) -> dict[str, str]:
        """The signature of each entry that the folder held before the run. The first to ask decides it."""
        if not (origin := self.read("origin")):
            origin = {"format": FORMAT, "entries": {name: signature(files) for name, files in listing.files.items()}}
            self.write("origin", origin)
        return dict(origin["entries"])

    def ended_at(self, attempt: int) -> int:
        """When the attempt's ranks were gone, by the files' clock. 0 if that is not known."""
        return (self.path / "ended.json").stat().st_mtime_ns if self.read("ended").get("attempt") == attempt else 0

    def read(self, name: str) -> dict[str, Any]:
        return read_json(self.path / f"{name}.json") or {}

    def write(self, name: str, value: object) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        write_json(self.path / f"{name}.json", value, sync_folder=True)

    def remove(self) -> None:
        """By a rename first, so that half a store is never taken for a whole one."""
        with contextlib.suppress(FileNotFoundError):
            self.path.rename(going := temporary_beside(self.path))
            remove_tree(going)
