"""Makes a run's outputs whole on the node that uploads them: the other nodes' parts, and content in place of links.

Each of the others lists what it has made, and the first asks for what it lacks.
"""

from __future__ import annotations

import fnmatch
import os
import stat
import sys
import threading
from pathlib import Path
from typing import BinaryIO, Iterator

from clusterctl.node import messages, trees
from clusterctl.node.files import digest_of, read_json, write_json
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.programs import upload_links
from clusterctl.node.run.programs.step import step_named
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc import peer_copy
from clusterctl.node.run.rpc.peer_copy import Entry, receive_list, send_list
from clusterctl.node.run.workdir.produced import Produced, locate, note_beside, outputs_where, shared_identity
from clusterctl.node.run.workers.environment import workdir_of


def main(path: Path) -> int:
    part, number, port = sys.argv[3:]
    run = Produced(RunFolder(path))
    spec, where = run.spec, outputs_where(run.spec)
    outputs = _Outputs(run, step_named(spec, part, number)["collect"] or [])
    is_first = spec["plan"]["node"] == spec["workers"][0]
    try:
        if where == "any" and len(spec["workers"]) > 1:
            peer_copy.connect_workers(spec, int(port), outputs.receive, outputs.send)
        if is_first or where == "every":
            for _, top in outputs.tops():
                upload_links.replace(run, top)
    except (OSError, Refusal) as error:
        print(f"cannot upload the outputs whole: {problem_of(error)}")
        return 1
    return 0


class _Outputs:
    def __init__(self, run: Produced, paths: list[str]) -> None:
        self._run, self._paths, self._workdir = run, paths, workdir_of(run.spec["plan"])
        self._attempt = f"{run.spec['id']} {os.environ['CLUSTERCTL_ATTEMPT']}"
        self._lock = threading.Lock()

    def tops(self) -> Iterator[tuple[str, str]]:
        """Each output's name, which is the same on every node, and its path here."""
        for path in self._paths:
            for top in filter(os.path.lexists, locate([path], self._workdir)):
                start = os.path.expanduser(path.partition("/")[0]) if path.startswith("~") else self._workdir
                below = top if os.path.isabs(path) else os.path.relpath(top, start)
                yield os.path.normpath(os.path.join(path.partition("/")[0] if path[0] == "~" else "", below)), top

    def _is_as_synced(self, top: str, found: trees.Found) -> bool:
        return self._run.is_as_synced(os.path.relpath(os.path.join(top, found.path), self._workdir), found)

    def send(self, stream: BinaryIO) -> None:
        made = [
            (name, found)
            for name, top in self.tops()
            for found in trees.walk(top)
            if not stat.S_ISDIR(found.status.st_mode) and not self._is_as_synced(top, found)
        ]
        messages.send(stream, self._run.spec["plan"]["node"])
        send_list(stream, [peer_copy.entry_of(*each) for each in made])
        send_list(stream, [shared_identity(found.location, found.status) for _, found in made])
        send_list(stream, [digest_of(Path(made[number][1].location)) for number in receive_list(stream)])
        peer_copy.send_files(stream, [found for _, found in made])

    def receive(self, stream: BinaryIO) -> None:
        node = messages.receive(stream)
        entries = [Entry(*each) for each in receive_list(stream)]
        identities = receive_list(stream)
        paths = [self._place_of(node, entry) for entry in entries]
        with self._lock:
            # On shared storage they are the very same files, and nothing is read.
            lacking = [number for number, path in enumerate(paths) if not _is_the_file(path, identities[number])]
            same_name = [number for number in lacking if not entries[number].link and paths[number].is_file()]
            send_list(stream, same_name)
            same = {n for n, digest in zip(same_name, receive_list(stream)) if digest_of(paths[n]) == digest}
            notes = {top: read_json(self._note_of(top)) or {} for top in {entry.top for entry in entries}}
            wanted = {}
            for number in sorted(set(lacking) - same):
                entry, path = entries[number], paths[number]
                if entry.link and not os.path.lexists(path):
                    peer_copy.make_link(path, entry)
                elif not entry.link:
                    wanted[number] = self._free_place(node, entry, path, notes[entry.top])
            peer_copy.receive_files(stream, entries, wanted)
            # An earlier copy that is still right counts as this attempt's, so that no other node's replaces it.
            kept = {n: paths[n] for n, entry in enumerate(entries) if str(paths[n]) in notes[entry.top]}
            for number, path in (copies := {**kept, **wanted}).items():
                notes[entries[number].top][str(path)] = [*_stamp(path), self._attempt]
            for top in {entries[number].top for number in copies}:
                write_json(self._note_of(top), notes[top])
        if wanted:
            print(f"==> Collected {len(wanted):,} of the outputs' files from {node}", flush=True)

    def _top(self, name: str) -> Path:
        return Path(self._workdir, os.path.expanduser(name))

    def _note_of(self, name: str) -> Path:
        """It lists the files of the output that were collected, which a later attempt may replace."""
        return note_beside(self._top(name), "collected", self._workdir)

    def _place_of(self, node: str, entry: Entry) -> Path:
        if not any(
            entry.top == each or fnmatch.fnmatch(entry.top, each) for each in map(os.path.normpath, self._paths)
        ):
            raise Refusal(f"{node} has made {entry.top}, which only it would upload. Set 'where: every' in 'outputs'")
        return self._top(entry.top) / entry.path

    def _free_place(self, node: str, entry: Entry, path: Path, copies: dict[str, list[object]]) -> Path:
        """Where nodes have made different files of one name, neither may be lost."""
        if not os.path.lexists(path):
            return path
        *stamp, attempt = copies.get(str(path), [None])
        found = trees.Found("", str(path), path.stat(), "")
        if (stamp == _stamp(path) and attempt != self._attempt) or self._is_as_synced(str(path), found):
            return path
        if not entry.path:
            problem = f"{node} has another {entry.top} than the first node"
            raise Refusal(f"{problem}. Say which to upload with 'where: first' or 'where: every' in 'outputs'")
        print(f"==> {node} has another {entry.top}/{entry.path}, which is uploaded as {path.name}.{node}", flush=True)
        return path.with_name(f"{path.name}.{node}")


def _is_the_file(path: Path, identity: str) -> bool:
    return path.exists() and shared_identity(str(path), path.stat()) == identity


def _stamp(path: Path) -> list[object]:
    return [path.stat().st_size, path.stat().st_mtime_ns]
