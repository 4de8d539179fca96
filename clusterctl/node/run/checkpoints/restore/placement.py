"""Making the job's folder hold the chosen save. Nothing is deleted, and any step can be repeated."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
from pathlib import Path

from clusterctl.node.run.checkpoints import format1, names, pointers
from clusterctl.node.run.checkpoints.listing import File, Listing, file_at, signature
from clusterctl.node.run.checkpoints.parts import Manifest
from clusterctl.node.run.checkpoints.pointers import Pointer
from clusterctl.node.run.checkpoints.store import Store, duplicate, flush, require_room
from clusterctl.node.run.model.checkpoints import Settings


class Placement:
    def __init__(self, store: Store, settings: Settings, attempt: int, node_rank: int) -> None:
        self._store, self._folder, self._node_rank = store, Path(settings["folder"]), node_rank
        self._listing = Listing(self._folder, settings["exclude"])
        self._listing.scan()
        self._found = self._listing.everything()
        self._origin = store.origin(self._listing)
        records = [each for each in store.records() if each["writer_info"]["node_rank"] is not None]
        last = max(records, key=lambda each: each["attempt"], default=None)
        self._final_files, self._logs = (last["final_files"], set(last["logs"])) if last else (None, set())
        self._logs.update(path for each in records for path in each["logs"] if names.is_log(path))
        self._versions = {(path, *file[:2]) for each in store.manifests() for path, file in each["files"].items()}
        home = self._folder / "clusterctl" if store.path.parent == self._folder else self._folder
        self.aside = home.with_name(f"{home.name}.set-aside") / f"attempt-{attempt - 1}"
        self.moved: list[str] = []
        self.user_paths: set[str] = set()  # The paths that the run did not write.

    def _was_there_before(self, top: str) -> bool:
        files = self._listing.files[top]
        unlogged = {path: file for path, file in files.items() if not names.is_log(path)}  # As format 1 listed it.
        return self._origin.get(top) in (signature(files), signature(unlogged))

    def _is_edit(self, path: str) -> bool:
        """Whether the user wrote it after the ranks had ended."""
        file, final_files = self._found.get(path), self._final_files
        if not file or final_files is None or (path, *file[:2]) in self._versions:
            return False
        if format1.LEFT_AT in final_files:
            return file.mtime > final_files[format1.LEFT_AT][0]
        return final_files.get(path) != list(file[:2])

    def place(self, manifests: list[Manifest], old_pointers: dict[str, Pointer]) -> None:
        wanted = self._overlaid(manifests)
        before = {top for top in self._listing.files if self._was_there_before(top)}
        self.user_paths = {path for path in self._found if names.top_of(path) in before or self._is_edit(path)}
        saved = {path for path, (each, _) in wanted.items() if each["part"]["format"] > 1}
        self._logs = (self._logs - saved) | {path for each in manifests for path in each["logs"]}
        self._clear(wanted, before, manifests, old_pointers)
        for path, (manifest, file) in wanted.items():
            is_checkpoint = names.entry_of(path).is_checkpoint
            if path in self._found and (path in self._logs or (self._is_edit(path) and not is_checkpoint)):
                continue
            may_link = is_checkpoint and file.size > names.SMALL_FILE_BYTES and not manifest["root"]
            is_reused = manifest["pattern"] and manifest["pattern"]["reused"]
            self._put(self._store.source_of(manifest, path), path, file, may_link and not is_reused)
            self.user_paths.discard(path)
        self._update_pointers(wanted, old_pointers)

    def _overlaid(self, manifests: list[Manifest]) -> dict[str, tuple[Manifest, File]]:
        """Of several nodes' files at one path, a written one beats a carried one, then the own one, then the first."""
        candidates = []
        for manifest in manifests:
            part, carried = manifest["part"], set(manifest["carried"])
            for path, file in manifest["files"].items():
                rank = part["attempt"], path not in carried, part["node_rank"] == self._node_rank, -part["node_rank"]
                candidates.append((rank, path, manifest, file))
        return {path: (manifest, file) for _, path, manifest, file in sorted(candidates, key=lambda each: each[0])}

    def _clear(
        self,
        wanted: dict[str, tuple[Manifest, File]],
        before: set[str],
        manifests: list[Manifest],
        old_pointers: dict[str, Pointer],
    ) -> None:
        """Set aside what the run wrote after the chosen save. The checkpoints before it stay."""
        entries = {names.entry_of(path) for path in wanted}
        chosen = {entry.path for entry in entries}
        newest = {entry.kind: entry.numbers for entry in sorted(entries, key=lambda each: each.numbers)}
        is_old = any(each["part"]["format"] == 1 for each in manifests)
        has_saved = any(each["part"]["save"] or each["part"]["is_resumed"] for each in manifests)
        numbers = max((entry.numbers for entry in entries if entry.is_checkpoint), default=())

        def is_later(path: str) -> bool:
            entry = names.entry_of(path)
            is_earlier = entry.numbers and entry.path not in chosen and entry.numbers < newest.get(entry.kind, ())
            is_log = path in self._logs and (not entry.is_checkpoint or entry.path in chosen or entry.path == path)
            if path in wanted or path in self.user_paths or is_log or (is_earlier and has_saved):
                return False
            if is_old:  # Its parts do not hold every file.
                is_unkept = path in old_pointers or names.is_byproduct(path) or path.startswith(".")
                return not is_unkept and (not entry.numbers or entry.numbers >= numbers)
            return bool(manifests) or names.top_of(path) not in self._origin

        later = set(filter(is_later, self._found))
        for top, files in self._listing.files.items():
            is_whole_top = files and files.keys() <= later
            for path in [top] if is_whole_top else files.keys() & later:
                self._set_aside(path)
        for path in self._listing.empty_folders:
            is_cut_short = names.entry_of(path).numbers and names.entry_of(path).path not in chosen and is_later(path)
            if is_cut_short and names.top_of(path) not in before and (self._folder / path).is_dir():
                self._set_aside(path)

    def _put(self, source: Path, path: str, file: File, may_link: bool) -> None:
        """What the job may overwrite in place is copied, so that the store's stays as it is."""
        target = self._folder / path
        if file.is_same(file_at(target)):
            return
        arriving = self._folder / ".clusterctl-arriving"
        arriving.unlink(missing_ok=True)
        if may_link:
            with contextlib.suppress(OSError):
                duplicate(source, arriving, file, may_link=True)
        if not os.path.lexists(arriving):
            require_room(self._store.path, file.size, path)
            duplicate(source, arriving, file, may_link=False)
            if not file.link:
                flush(arriving)
        present = file_at(target)
        is_replaceable = present and pointers.is_known(path, bool(present.link)) and self._is_mere_pointer(path)
        if os.path.lexists(target) and not is_replaceable:
            self._set_aside(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        os.replace(arriving, target)

    def _is_mere_pointer(self, name: str) -> bool:
        pointer = pointers.read_pointer(self._folder / name, "")
        return bool(pointer and pointers.named_by(name, pointer) in self._listing.files)

    def _set_aside(self, path: str) -> None:
        choices = (f"{path}.{number}" if number else path for number in itertools.count())
        target = next(self.aside / name for name in choices if not os.path.lexists(self.aside / name))
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(str(self._folder / path), str(target))
        with contextlib.suppress(OSError):  # An empty step400/ would pass for the newest checkpoint.
            for parent in list(Path(path).parents)[:-1]:
                (self._folder / parent).rmdir()
        if names.top_of(path) not in self.moved:
            self.moved.append(names.top_of(path))

    def _update_pointers(self, wanted: dict[str, tuple[Manifest, File]], old: dict[str, Pointer]) -> None:
        tops = {names.top_of(path) for path in wanted}
        for name in sorted(tops | {os.path.basename(each) for each in old}):
            path, written_in = self._folder / name, wanted[name][0]["folder"] if name in wanted else ""
            if not (name in old or pointers.is_known(name, path.is_symlink())):
                continue
            present = pointers.read_pointer(path, written_in)
            if present and self._is_edit(name) and (self._folder / pointers.named_by(name, present)).exists():
                continue
            if not (pointer := old.get(name) or present):
                continue
            if pointers.is_known(name, pointer["is_link"]):
                updated = pointers.redirected(name, pointer, tops, self._folder)
            elif os.path.lexists(path):
                continue
            else:
                updated = pointer
            if not present or updated["text"] != present["text"]:
                pointers.write_pointer(path, updated)
