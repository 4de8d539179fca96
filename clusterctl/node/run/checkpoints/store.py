"""One run's store of parts on one node. It lies beside the job's folder, so that a hard link can pin a file.

A part is a folder with `files/` and, written last, `manifest.json`.
"""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path

from clusterctl.node.files import read_json, remove_tree, size_of_tree, temporary_beside, write_json
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.checkpoints import format1
from clusterctl.node.run.checkpoints.listing import File, Listing, file_at, signature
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
# Our copies never take the last of a disk.
_HEADROOM_BYTES = 16 * 1024**2


def store_of(run_id: str, settings: Settings) -> Path:
    return store_beside(Path(settings["folder"]), run_id)


def store_beside(folder: Path, run_id: str) -> Path:
    name = f".clusterctl-vault-{run_id}"
    beside, inside = folder.parent / name, folder / name
    if found := next(filter(os.path.isdir, (beside, inside)), None):
        return found
    is_apart = os.path.isdir(folder) and (os.path.ismount(folder) or not os.access(folder.parent, os.W_OK))
    return inside if is_apart else beside


def require_room(path: Path, needed: int, what: str) -> None:
    free = shutil.disk_usage(next(filter(os.path.isdir, (path, *path.parents)))).free
    if needed > 0 and free < needed + _HEADROOM_BYTES:
        raise Refusal(f"no room for {what} in {path.parent}: it takes {needed / 2**20:,.0f} MiB, more than is free")


def duplicate(source: Path, target: Path, file: File, may_link: bool) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if file.link:
        os.symlink(file.link, target)
    elif may_link:
        os.link(source, target)
    else:
        shutil.copyfile(source, target)
        os.chmod(target, file.mode)
        os.utime(target, ns=(file.mtime, file.mtime))


def flush(path: Path) -> None:
    """After a power cut, a file that was never flushed can have the right size and the wrong content."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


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
        files = manifest["files"]
        for path in files.keys() & manifest["logs"]:
            if now := file_at(self.source_of(manifest, path)):
                files[path] = now
            else:
                del files[path]
        is_intact = all(file.is_same(file_at(self.source_of(manifest, path))) for path, file in files.items())
        return manifest if is_intact else None

    def manifests(self) -> list[Manifest]:
        return list(filter(None, (self.manifest(name) for name in self._names() if "." not in name)))

    def latest(self, attempt: int, node_rank: int) -> list[Manifest]:
        """One node's last two parts, which its next one may share files with."""
        ids = sorted(self._ids_of(attempt, node_rank), key=lambda name: int(name.split("_")[2]))
        return list(filter(None, map(self.manifest, ids[-2:])))

    def root_of(self, manifest: Manifest) -> Path:
        return Path(manifest["root"] or self._parts / id_of(manifest["part"]) / "files")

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

    def admit(self, manifest: Manifest, staging: Path) -> None:
        write_json(staging.parent / _MANIFEST, manifest)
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

    def refer(self, manifest: Manifest, root: Path) -> None:
        """Add a part whose files stay where they are, in `root`."""
        self.admit({**manifest, "root": str(root)}, self.staging(manifest["part"], os.urandom(4).hex()))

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
        """What is unfinished always goes."""
        for name in self._names():
            is_earlier = not name.startswith(".") and int(name.partition("_")[0]) < attempt
            if is_earlier and (with_parts or not (self._parts / name / _MANIFEST).exists()):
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
        if not (origin := read_json(self.path / "origin.json")):
            origin = {"format": FORMAT, "entries": {name: signature(files) for name, files in listing.files.items()}}
            self.write("origin", origin)
        return dict(origin["entries"])

    def write(self, name: str, value: object) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        write_json(self.path / f"{name}.json", value)

    def remove(self) -> None:
        """By a rename first, so that half a store is never taken for a whole one."""
        with contextlib.suppress(FileNotFoundError):
            self.path.rename(going := temporary_beside(self.path))
            remove_tree(going)
