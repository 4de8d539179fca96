"""Making the job's folder hold the chosen save. Nothing is deleted, and any step can be repeated."""

from __future__ import annotations

import collections
import contextlib
import filecmp
import itertools
import os
import posixpath
import shutil
from pathlib import Path
from typing import Dict, Tuple

from clusterctl.node.files import remove_tree
from clusterctl.node.run.checkpoints import format1, names, pointers
from clusterctl.node.run.checkpoints.disk import duplicate, make_folders, require_room, sync_all
from clusterctl.node.run.checkpoints.listing import File, Files, Listing, file_at, signature
from clusterctl.node.run.checkpoints.parts import Manifest, id_of
from clusterctl.node.run.checkpoints.pointers import Pointer
from clusterctl.node.run.checkpoints.restore.scope import is_for_every_node
from clusterctl.node.run.checkpoints.store import Store
from clusterctl.node.run.model.checkpoints import Settings

_Overlay = Dict[str, Tuple[Manifest, File]]  # The version of each path that this node is to have, and whose it is.

# So many small files of one kind are pieces of the state, as a Zarr array's are, and no notes that a job might edit.
_MANY_ALIKE = 100


class Placement:
    def __init__(self, store: Store, settings: Settings, attempt: int, node_rank: int, is_own: bool) -> None:
        """With `is_own`, it takes from other nodes' parts only what all need, and the paths that it has already."""
        self._everywhere = settings["everywhere"] if is_own else None
        self._store, self._folder, self._node_rank = store, Path(settings["folder"]), node_rank
        self._listing = Listing(self._folder, settings["exclude"])
        self._listing.scan()
        self._found = self._listing.everything()
        self._origin = store.origin(self._listing)
        records = [each for each in store.records() if each["writer_info"]["node_rank"] is not None]
        last = max(records, key=lambda each: each["attempt"], default=None)
        self._final_files, self._logs = (last["final_files"], set(last["logs"])) if last else (None, set())
        self._logs.update(path for each in records for path in each["logs"] if names.is_log(path))
        self._was_cut_off = bool(last) and self._final_files is None
        self._edits = self._find_edits(store.ended_at(last["attempt"])) if last else set()
        home = self._folder / "clusterctl" if store.path.parent == self._folder else self._folder
        self.aside = home.with_name(f"{home.name}.set-aside") / f"attempt-{attempt - 1}"
        self.moved: list[str] = []
        self.user_paths: set[str] = set()  # The paths that the run did not write.

    def _was_there_before(self, top: str) -> bool:
        files = self._listing.files[top]
        unlogged = {path: file for path, file in files.items() if not names.is_log(path)}  # As format 1 listed it.
        return self._origin.get(top) in (signature(files), signature(unlogged))

    def _find_edits(self, ended_at: int) -> set[str]:
        """The files that the user wrote after the ranks had ended."""
        if (final := self._final_files) is None:
            return set()
        if format1.LEFT_AT in final:
            changed = {path for path, file in self._found.items() if file.mtime > final[format1.LEFT_AT][0]}
        else:
            changed = {path for path, file in self._found.items() if final.get(path) != list(file[:2])}
        for manifest in self._store.manifests() if changed else ():
            changed -= {path for path, file in manifest["files"].items() if file.is_same(self._found.get(path))}
        # A power cut changes files too, by undoing the last writes, but it does not advance their ctime.
        return {path for path in changed if (self._folder / path).lstat().st_ctime_ns >= ended_at}

    def lacking(self, manifests: list[Manifest]) -> dict[str, Files]:
        """The files that `place` would need, by the id of their part."""
        by_part: dict[str, Files] = {}
        for path, (manifest, file) in self._taken(self._overlaid(manifests), manifests).items():
            if not file.is_same(self._found.get(path)):
                by_part.setdefault(id_of(manifest["part"]), {})[path] = file
        return by_part

    def place(self, manifests: list[Manifest], old_pointers: dict[str, Pointer]) -> None:
        wanted = self._overlaid(manifests)
        before = {top for top in self._listing.files if self._was_there_before(top)}
        self.user_paths = {path for path in self._found if names.top_of(path) in before or path in self._edits}
        saved = {path for path, (each, _) in wanted.items() if each["part"]["format"] > 1}
        self._logs = (self._logs - saved) | {path for each in manifests for path in each["logs"]}
        self._clear(wanted, before, manifests, old_pointers)
        taken = {path: each for path, each in self._taken(wanted, manifests).items() if not self._stays(path)}
        self.user_paths -= taken.keys()
        self._put({path: each for path, each in taken.items() if not self._is_in_place(path, *each)})
        self._update_pointers(wanted, old_pointers)

    def _taken(self, wanted: _Overlay, manifests: list[Manifest]) -> _Overlay:
        if (everywhere := self._everywhere) is None:
            return wanted
        own = {path for each in manifests if each["part"]["node_rank"] == self._node_rank for path in each["files"]}
        return {
            path: (manifest, file)
            for path, (manifest, file) in wanted.items()
            if path in own or path in self._found or is_for_every_node(path, file, everywhere)
        }

    def _stays(self, path: str) -> bool:
        is_log = path in self._found and path in self._logs
        return is_log or (path in self._edits and not names.entry_of(path).is_checkpoint)

    def _is_in_place(self, path: str, manifest: Manifest, file: File) -> bool:
        if not file.is_same(self._found.get(path) or file_at(f"{self._folder}/{path}")):
            return False
        if not self._was_cut_off or file.link or names.entry_of(path).is_checkpoint:
            return True
        # When the power went, the job may have been overwriting it, and only the new content have reached the disk.
        source, target = self._store.source_of(manifest, path), self._folder / path
        return not source.exists() or source.samefile(target) or filecmp.cmp(source, target, shallow=False)

    def _overlaid(self, manifests: list[Manifest]) -> _Overlay:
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
        wanted: _Overlay,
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

    def _put(self, files: _Overlay) -> None:
        """No file gets its name before it is on the disk, or a power cut could leave half of it, as if edited."""
        arriving = self._folder / ".clusterctl-arriving"
        remove_tree(arriving) if arriving.is_dir() else arriving.unlink(missing_ok=True)
        if not files:
            return
        try:
            self._stage(files, arriving)
            self._move_in(arriving, "")
        finally:
            remove_tree(arriving)

    def _stage(self, files: _Overlay, arriving: Path) -> None:
        """What the job may overwrite in place is copied, so that the store's stays as it is."""
        make_folders(arriving, files)
        manifests = {id(manifest): manifest for manifest, _ in files.values()}
        sources = {key: self._store.sources(manifest) for key, manifest in manifests.items()}
        linkable = {key for key, manifest in manifests.items() if self._may_link(manifest)}
        copies, alike = [], collections.Counter(map(names.kind_of, files))
        for path, (manifest, file) in files.items():
            source, target = sources[id(manifest)][path], f"{arriving}/{path}"
            is_state = file.size > names.SMALL_FILE_BYTES or alike[names.kind_of(path)] >= _MANY_ALIKE
            if is_state and not file.link and id(manifest) in linkable and names.entry_of(path).is_checkpoint:
                with contextlib.suppress(OSError):
                    os.link(source, target)
                    continue
            copies.append((source, target, file))
        require_room(self._store.path, sum(file.size for _, _, file in copies), "the checkpoint")
        for source, target, file in copies:
            duplicate(source, target, file, may_link=False)
        sync_all([target for _, target, file in copies if not file.link])

    def _may_link(self, manifest: Manifest) -> bool:
        is_ours = self._store.path in self._store.root_of(manifest).parents
        is_reused = manifest["pattern"] and manifest["pattern"]["reused"]
        return is_ours and not is_reused

    def _move_in(self, arriving: Path, folder: str) -> None:
        """A folder that is not there yet is moved as one."""
        for name in sorted(os.listdir(arriving / folder), key=lambda each: pointers.is_known(each, is_link=True)):
            path = posixpath.join(folder, name)
            source, target = arriving / path, self._folder / path
            if source.is_dir() and not source.is_symlink() and target.is_dir():
                self._move_in(arriving, path)
                continue
            present = file_at(target)
            is_replaceable = present and pointers.is_known(path, bool(present.link)) and self._is_mere_pointer(path)
            if os.path.lexists(target) and not is_replaceable:
                self._set_aside(path)
                target.parent.mkdir(parents=True, exist_ok=True)
            os.replace(source, target)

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

    def _update_pointers(self, wanted: _Overlay, old: dict[str, Pointer]) -> None:
        tops = {names.top_of(path) for path in wanted}
        for name in sorted(tops | {os.path.basename(each) for each in old}):
            path, written_in = self._folder / name, wanted[name][0]["folder"] if name in wanted else ""
            if not (name in old or pointers.is_known(name, path.is_symlink())):
                continue
            present = pointers.read_pointer(path, written_in)
            if present and name in self._edits and (self._folder / pointers.named_by(name, present)).exists():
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
