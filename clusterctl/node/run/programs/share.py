"""Copies what a step made on the first worker to the others.

The first worker lists its files, and each of the others asks for those that it lacks.
"""

from __future__ import annotations

import os
import stat
import sys
from pathlib import Path
from typing import BinaryIO

from clusterctl.node import trees
from clusterctl.node.files import is_same_time
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.programs.step import folder_of, step_named
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc import peer_copy
from clusterctl.node.run.rpc.peer_copy import Entry


def main(path: Path) -> int:
    part, number, port = sys.argv[3:]
    spec = RunFolder(path).spec()
    step = step_named(spec, part, number)
    if len(spec["workers"]) == 1:
        return 0
    # By number, since a path may differ from node to node.
    tops = {str(at): folder_of(spec, step) / os.path.expanduser(each) for at, each in enumerate(step["share"] or [])}
    listed: list[tuple[str, trees.Found]] = []

    def send(stream: BinaryIO) -> None:
        peer_copy.send_list(stream, [peer_copy.entry_of(*each) for each in listed])
        peer_copy.send_files(stream, [found for _, found in listed])

    def receive(stream: BinaryIO) -> None:
        entries = [Entry(*each) for each in peer_copy.receive_list(stream)]
        paths = (tops[entry.top] / entry.path for entry in entries)
        wanted = {number: path for number, path in enumerate(paths) if _prepare(path, entries[number])}
        peer_copy.receive_files(stream, entries, wanted)
        if wanted:
            print(f"==> {step['name']}: copied {len(wanted):,} of its files from {spec['workers'][0]}")

    try:
        if spec["plan"]["node"] == spec["workers"][0]:
            listed += ((at, found) for at, top in tops.items() for found in trees.walk(str(top)))
        peer_copy.connect_workers(spec, int(port), send, receive)
    except (OSError, Refusal) as error:
        print(f"cannot share: {problem_of(error)}")
        return 1
    return 0


def _prepare(path: Path, entry: Entry) -> bool:
    """Makes a folder or a link. For a file, says whether it has to be fetched."""
    if entry.link:
        peer_copy.make_link(path, entry)
    elif stat.S_ISDIR(entry.mode):
        if path.is_symlink() and not path.exists():
            path.unlink()
        path.mkdir(stat.S_IMODE(entry.mode) | stat.S_IRWXU, parents=True, exist_ok=True)
    if not stat.S_ISREG(entry.mode):
        return False
    return not (path.is_file() and path.stat().st_size == entry.size and is_same_time(path.stat(), entry.mtime))
