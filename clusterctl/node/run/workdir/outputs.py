"""What a node has of a run's outputs, and whether they have been fetched."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
from typing import TypedDict

from clusterctl.node import trees
from clusterctl.node.files import read_json, write_json
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.model.spec import FORMAT
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.workdir.produced import Produced, dangling, locate, outputs_where, shared_identity

_NOTE = "fetched.json"
_MAX_NAMES = 10_000


class Output(TypedDict):
    location: str
    exists: bool
    identity: str  # The same on nodes that share it. Empty if there is nothing to fetch.
    signature: str  # It changes with any file in it.
    made: list[str]  # The first of its files that did not come with the code.
    problem: str | None  # Why a copy of it would not be whole.
    is_in_workdir: bool  # In the run's own, or with links into that, so that `clean` would take it.
    is_fetched: bool


class NodeOutputs(TypedDict):
    where: str
    is_uploaded: bool  # If the run has succeeded.
    is_wanted: bool  # From this node.
    outputs: list[Output]


def survey(record: str) -> NodeOutputs:
    folder = RunFolder.of(record)
    run = Produced(folder)
    node_template, wanted = run.spec["node_template"], run.spec["plan"]["outputs"]
    paths = wanted or (node_template["programs"][0]["outputs"] if node_template and run.spec["plan"]["ranks"] else [])
    fetched = (read_json(folder.path / _NOTE) or {}).get("signatures", {})
    return {
        "where": outputs_where(run.spec),
        "is_uploaded": bool(node_template and node_template["programs"][0]["uploads_outputs"]),
        "is_wanted": bool(wanted),
        "outputs": [_describe(run, location, fetched.get(location)) for location in locate(paths, run.workdir)],
    }


def _describe(run: Produced, location: str, fetched: str | None) -> Output:
    workdir, below = os.path.realpath(run.workdir), os.path.relpath(location, run.workdir)
    signature, identity, problem, is_in_workdir = hashlib.sha256(), hashlib.sha256(), None, False
    made: list[str] = []
    if os.path.islink(location):
        problem = dangling(trees.Found("", location, os.lstat(location), os.readlink(location)), location)
    try:
        for found in trees.walk(location) if os.path.exists(location) else ():
            identity.update(shared_identity(found.location, found.status).encode())
            problem = problem or dangling(found, location)
            if not stat.S_ISDIR(found.status.st_mode):
                signature.update(os.fsencode(f"{found.path}\0{found.status.st_size} {found.status.st_mtime_ns}\0"))
                is_in_workdir |= trees.is_within(found.location, workdir)
                if len(made) < _MAX_NAMES and not run.is_as_synced(os.path.normpath(f"{below}/{found.path}"), found):
                    made.append(found.path)
    except (OSError, Refusal) as error:
        problem, made, is_in_workdir = problem_of(error), made or [""], True
    return {
        "location": location,
        "exists": os.path.lexists(location),
        "identity": identity.hexdigest() if os.path.exists(location) else "",
        "signature": signature.hexdigest(),
        "made": made,
        "problem": problem,
        "is_in_workdir": is_in_workdir and run.spec["owns_workdir"],
        "is_fetched": fetched == signature.hexdigest() and not problem,
    }


def note_fetched(record: str, signatures: dict[str, str]) -> None:
    """They are by location, and from before the copy. So a file that came or changed meanwhile is noticed."""
    folder = RunFolder.of(record)
    run = Produced(folder)
    for location, signature in signatures.items():
        if _describe(run, location, None)["signature"] != signature:
            raise Refusal(f"{location} changed while it was being fetched", "Try again once nothing is writing to it.")
    earlier = (read_json(folder.path / _NOTE) or {}).get("signatures", {})
    # A full disk is a common reason for fetching. Without the note, `clean` only keeps the run.
    with contextlib.suppress(OSError):
        write_json(folder.path / _NOTE, {"format": FORMAT, "signatures": {**earlier, **signatures}})
