"""The folder that an upload command reads: one part's files, laid out as the job wrote them, which never change."""

from __future__ import annotations

import contextlib
import os
import posixpath
import shutil
from pathlib import Path
from typing import Collection

from clusterctl.node.files import remove_tree
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.checkpoints import names, pointers
from clusterctl.node.run.checkpoints.disk import require_room
from clusterctl.node.run.checkpoints.listing import File, Files, file_at
from clusterctl.node.run.checkpoints.parts import Manifest
from clusterctl.node.run.checkpoints.store import Store

# torch.distributed.checkpoint writes it last, and takes a folder that has it for complete.
_COMPLETION_MARK = ".metadata"
_MAX_LINKS_IN_A_ROW = 8


class View:
    def __init__(self, store: Store, manifest: Manifest, name: str, written: Collection[str]) -> None:
        """`name` is the checkpoint's, and `written` has the paths that any node has written in this attempt."""
        self.path = store.path / f"upload-{manifest['part']['attempt']}"
        self._store, self._manifest, self._name = store, manifest, name
        # What this node has had from the start must not replace another node's newer version.
        outdated = set(manifest["carried"]).intersection(written)
        self._files = {path: file for path, file in manifest["files"].items() if path not in outdated}
        self._entries = {name, *(entry.path for entry in map(names.entry_of, self._files) if entry.numbers)}
        self._logs = set(manifest["logs"])
        self.pointers = set(filter(self._is_pointer, self._files))
        self.has_files = len(self._files) > len(self.pointers)
        self._placed: Files = {}

    def _is_pointer(self, path: str) -> bool:
        """In the widest sense: whatever may make a reader of the destination turn to this checkpoint."""
        file, name = self._files[path], posixpath.basename(path)
        if file.link or name == _COMPLETION_MARK:
            return True
        if path in self._logs or names.entry_of(path).numbers or not (read := self._read(path)):
            return False
        return pointers.is_known(name, False) or any(posixpath.basename(each) in read["text"] for each in self._entries)

    def _read(self, path: str) -> pointers.Pointer | None:
        return pointers.read_pointer(self._store.source_of(self._manifest, path), self._manifest["folder"])

    def add_files(self, uploaded: Files, uploaded_until: int) -> None:
        """`uploaded` is the part that went before. No file at the destination is younger than `uploaded_until`."""
        for earlier in self._store.path.glob("upload-*"):
            remove_tree(earlier)
        self.path.mkdir()
        for path in self._files.keys() - self.pointers:
            file, before = self._files[path], uploaded.get(path)
            may_replace = not file.is_same(before) if before else not names.entry_of(path).is_checkpoint
            # `sync` skips a file that has the size of the one at the destination, unless it is younger than that.
            self._add(path, path, needs_new_time=may_replace and file.mtime < uploaded_until)

    def add_pointers(self) -> None:
        while self.pointers:
            path = min(self.pointers)
            folder, name = posixpath.split(path)
            pointer, target = self._read(path), self.path / path
            target.parent.mkdir(parents=True, exist_ok=True)
            if pointer and pointers.is_known(name, pointer["is_link"]):
                # The job may have moved it on before this part was pinned, or only afterwards.
                beside = [posixpath.basename(each) for each in self._entries if posixpath.dirname(each) == folder]
                pointer = pointers.redirected(name, pointer, beside, Path(self._manifest["folder"]))
            if not pointer:
                self._add(path, path, needs_new_time=False)
            elif pointer["is_link"]:
                self._add_link(path, pointer["text"])
            else:
                target.write_bytes(os.fsencode(pointer["text"]))
            self.pointers.remove(path)

    def _add_link(self, path: str, text: str) -> None:
        """Object stores have no links. One that leads out of the part is left out, since a client may follow it."""
        root, found = self._manifest["folder"], path
        for _ in range(_MAX_LINKS_IN_A_ROW):
            found = os.path.relpath(os.path.join(root, posixpath.dirname(found), text), root)
            if not (found in self._files and (text := self._files[found].link)):
                break
        if found in self._files and not text:
            self._add(path, found, needs_new_time=not names.entry_of(path).is_checkpoint)
        elif not path.startswith(f"{found}/") and any(each.startswith(f"{found}/") for each in self._files):
            os.symlink(os.path.relpath(found, posixpath.dirname(path) or "."), self.path / path)

    def _add(self, path: str, original: str, needs_new_time: bool) -> None:
        source, target = self._store.source_of(self._manifest, original), self.path / path
        file, is_log = self._files[original], original in self._logs
        target.parent.mkdir(parents=True, exist_ok=True)
        if not (needs_new_time or is_log or original in self._manifest["unpinned"]):
            with contextlib.suppress(OSError):
                os.link(source, target)
                self._placed[path] = file
                return
        require_room(self._store.path, 2 * file.size, f"a copy of {path}")  # Half is left for the job.
        shutil.copyfile(source, target)
        os.chmod(target, file.mode)
        if not needs_new_time and not is_log:
            os.utime(target, ns=(file.mtime, file.mtime))
        if not is_log:
            _require_unchanged(source, file, original)

    def require_unchanged(self) -> None:
        """A hard link does not protect a file that the job overwrites in place."""
        for path, file in self._placed.items():
            _require_unchanged(self.path / path, file, path)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            remove_tree(self.path)


def _require_unchanged(place: Path, file: File, path: str) -> None:
    if not file.is_same(file_at(place)):
        raise Refusal(f"{path} was changed or deleted meanwhile")
