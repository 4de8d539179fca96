"""Telling what a run produced from what it was given."""

from __future__ import annotations

import glob
import itertools
import os
from pathlib import Path
from typing import Iterable, Iterator

from clusterctl.node import trees
from clusterctl.node.blobs import Entry
from clusterctl.node.files import digest_of, identity_of, read_json
from clusterctl.node.mount_table import is_on_network
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.system_files import read

_disks: dict[int, str] = {}


class Produced:
    def __init__(self, folder: RunFolder) -> None:
        self.spec = folder.spec()
        self.workdir = self.spec["plan"]["workdir"]
        # On Slurm, a node's record is in the run's, which has the code's list for all of them.
        origin = read_json(folder.origin_file) or read_json(folder.path.parent.parent / folder.origin_file.name) or {}
        self.synced_from: str | None = origin.get("job", {}).get("sync")
        self.given: dict[str, Entry] = {entry["path"]: entry for entry in origin.get("code", ())}
        # The spec's time is by the controller's clock, which may be ahead of this node's.
        self._began = min([self.spec["created"], *(each["time"] for each in itertools.islice(folder.events(), 1))])

    def is_new(self, found: trees.Found) -> bool:
        """Whether a file or a link dates from the run. In a folder of the user's, only its time can tell."""
        return found.status.st_mtime >= self._began

    def is_as_synced(self, path: str, found: trees.Found) -> bool:
        """`path` is that of a file or a link, from the working directory."""
        entry = self.given.get(path)
        if not entry or found.link:
            return bool(entry and entry.get("link") == found.link)
        return "digest" in entry and digest_of(Path(found.location)) == entry["digest"]


def walk_workdir(workdir: str) -> Iterator[trees.Found]:
    """Links that leave it stay links."""
    return trees.walk(workdir, skips=is_bookkeeping, follows=lambda _: False)


def shared_identity(location: str, status: os.stat_result) -> str:
    """Equal on two nodes only for the very same file. Ranks in lockstep write files of one name, size and time."""
    if status.st_dev not in _disks:
        machine = read("/proc/sys/kernel/random/boot_id") or os.urandom(8).hex()
        _disks[status.st_dev] = "network" if is_on_network(location) else f"{machine} {status.st_dev}"
    return f"{_disks[status.st_dev]} {identity_of(status)}"


def is_bookkeeping(path: str) -> bool:
    name = os.path.basename(path)
    return name == "__pycache__" or name.startswith(".clusterctl-")


def note_beside(top: Path, kind: str, workdir: str) -> Path:
    """Of an output. Not in it, or it would be uploaded. Nothing can be put beside a folder such as /data."""
    return Path(top.parent if os.access(top.parent, os.W_OK) else workdir, f".clusterctl-{kind}-{top.name}")


def locate(paths: Iterable[str], workdir: str) -> list[str]:
    """Where a job's outputs are. A pattern stands for what fits it, if anything does."""
    found = []
    for path in paths:
        location = os.path.normpath(os.path.join(workdir, os.path.expanduser(path)))
        pattern = "*".join(map(glob.escape, location.split("*")))
        found += ("*" in path and sorted(glob.glob(pattern))) or [location]
    return found


def outputs_where(spec: Spec) -> str:
    """The job's choice of nodes: any, first or every."""
    return node_template["programs"][0]["outputs_where"] if (node_template := spec["node_template"]) else "first"


def dangling(found: trees.Found, top: str) -> str | None:
    if found.link and not os.path.exists(found.location):
        path = os.path.normpath(os.path.join(top, found.path))
        return f"{path} is a link to {os.readlink(found.location)}, which does not exist"
    return None
