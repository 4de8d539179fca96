"""Follows what the ranks of one attempt write on this node, and pins each part once it is finished.

A scan lists the folder (listing.py), turns the differences into writes (writes.py) and groups those into saves
(saves.py). When one is finished (completeness.py), its files are linked or copied into the store (spool.py).
"""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from clusterctl.node.run.checkpoints import names, parts, pointers
from clusterctl.node.run.checkpoints.detect import completeness
from clusterctl.node.run.checkpoints.detect.completeness import RankState, Similarity
from clusterctl.node.run.checkpoints.detect.deletions import Deletions
from clusterctl.node.run.checkpoints.detect.part_description import Position, describe_part, name_of
from clusterctl.node.run.checkpoints.detect.saves import Change, Save, Saves
from clusterctl.node.run.checkpoints.detect.spool import Spool
from clusterctl.node.run.checkpoints.detect.writes import Changes, Writes
from clusterctl.node.run.checkpoints.listing import Files, Listing
from clusterctl.node.run.checkpoints.parts import ENOUGH_SAVES, id_of
from clusterctl.node.run.checkpoints.store import Store
from clusterctl.node.run.model.checkpoints import EMPTY_LEVEL, INITIAL_LEVEL, MAJOR_LEVEL, MINOR_LEVEL, Part, Settings

# A rank's files close as it dies, and that is known only a little later.
_DOUBT_SECONDS = 2.0
_CLOCK_TICK_NS = 20_000_000
# Beside training state, small files that change by themselves are pinned no more often than this.
_MINOR_SECONDS = 5.0
_WARN_SECONDS = 10.0


@dataclass
class Pin:
    part: Part
    save: Save | None
    written: Files
    pinned_at: float
    is_guess: bool = False  # There was nothing to compare it with.
    worth_keeping: frozenset[str] = frozenset()  # For as long as the job keeps these files.


class Watcher:
    def __init__(self, store: Store, settings: Settings, position: Position, since: int, began_at: float) -> None:
        """The ranks started at `since` by the files' clock, in nanoseconds, and at `began_at` by the monotonic one."""
        self._store, self._position, self._is_shared = store, position, settings["is_shared"]
        self._began_at = self._scanned_at = began_at
        self.record = parts.new_record(*position[:3])
        self.change_count = 0  # How many scans have found a change that is not in a log.
        self.stepped_at: float | None = None  # When the ranks last printed a new step, if they print any.
        self.saved_again_at = 0.0  # When the job last began a save after a whole one.
        self.wrote_state_at = 0.0  # When the job was last seen to write training state.
        self.pointed_at = 0.0  # When the job last wrote a framework's pointer to a checkpoint.
        self.confirmed_until = 0.0  # Seconds after `began_at`.
        self.pins: dict[int, Pin] = {}  # By serial.
        self.listing = Listing(Path(settings["folder"]), settings["exclude"])
        self._serial = 0
        self._tried: dict[int, Files] = {}  # What was last pinned, or failed to be, of each save.
        self._counted: set[int] = set()
        self._overwritten_open: set[str] = set()
        self._minor_at = began_at
        self._failures = 0
        self._deletions = Deletions(self.listing)
        self.listing.scan()
        early = range(since - _CLOCK_TICK_NS, time.time_ns() + _CLOCK_TICK_NS)
        for name, files in list(self.listing.files.items()):
            self.listing.files[name] = {path: file for path, file in files.items() if file.mtime not in early}
            if files and not self.listing.files[name]:
                del self.listing.files[name]
        store.origin(self.listing)
        restored = store.read("restored")
        if restored.get("attempt") != position.attempt:
            restored = {}
        self.restored_parts: list[Part] = restored.get("to_copy", [])  # They may be on this node alone.
        self._all_wrote = bool(restored.get("expects_all")) and not self._is_shared
        self.record["safe_level"] = MINOR_LEVEL if restored.get("name") else EMPTY_LEVEL
        self._is_restored = bool(restored.get("name"))
        self._saves = Saves(position.world, position.ranks, restored.get("pattern"))
        self._writes = Writes(self.listing, position.world, self._is_shared)
        self._spool = Spool(store, self.listing.folder, position.attempt, position.node_rank)
        foreign = set(restored.get("foreign", ()))
        self._baseline = {path: file for path, file in self.listing.everything().items() if path not in foreign}
        self._pin_initial(set(restored.get("logs", ())))

    def _pin_initial(self, logs: set[str]) -> None:
        contents = self._saves.contents
        self._writes.logs.update(path for path in self._baseline if path in logs)
        own = {path: file for path, file in self._baseline.items() if path not in logs}
        self._saves.start_with(own, self.listing.everything())
        if not contents.files:
            return
        self.record["writer_info"]["level"] = INITIAL_LEVEL
        for path, file in contents.files.items():
            self._spool.keep(path, file, names.is_weights(path) and not contents.entry_of(path).numbers)
        self._pin(Save(0, files=dict(contents.files)), self._began_at)

    @property
    def is_saving(self) -> bool:
        save = self._saves.current
        own = self._saves.own_files(save)
        is_beside = save.has_major_past and not save.is_major
        return bool(self._writes.temporaries or (own and not is_beside and own != self._tried.get(save.index)))

    @property
    def has_unconfirmed(self) -> bool:
        return any(pin.part["is_unconfirmed"] for pin in self.pins.values())

    def is_still_there(self, pin: Pin) -> bool:
        return bool(pin.worth_keeping) and all(
            path in self.listing.files.get(names.top_of(path), ()) for path in pin.worth_keeping
        )

    def scan(self, now: float, rank_state_now: Callable[[], RankState], is_last: bool = False) -> None:
        """The ranks' state is read after the scan, which may be long. A clean end counts only for the last scan."""
        saves = self._saves
        recent = [*saves.closed][-1:] + [each for each in saves.closed if not each.is_whole] + [saves.current]
        hot = {names.top_of(path) for save in recent for path in save.written}
        changed, gone = self.listing.scan(None if is_last or self._scanned_at == self._began_at else hot)
        try:
            # A file that came and went between two scans, along with files of the save, was one of them.
            deleted, unseen = self._deletions.read(gone)
            if unseen and (saves.current.deleted_at or saves.current.written.keys() & (deleted | gone)):
                saves.current.is_cut_short = True
                for pin in [each for each in self.pins.values() if each.save is saves.current]:
                    self._withdraw(pin)
            changes = self._writes.read(changed, gone, now, self._scanned_at)
            self.change_count += bool(gone or changed.keys() - self._writes.logs)
            self._follow(changes, now)
        except Exception:
            saves.current.is_cut_short = True  # Some of its writes were not recorded.
            raise
        self._scanned_at = now
        rank_state = rank_state_now()
        has_ended = rank_state in (RankState.SUCCEEDED, RankState.STOPPED)
        if has_ended and not is_last:
            return
        for pin in list(self.pins.values()):
            has_changed = pin.save and saves.own_files(pin.save) != pin.written
            # Small files that stood alone for so long are the job's settings, and its first save is yet to come.
            if pin.is_guess and has_changed and pin.save and pin.save.is_major == pin.part["is_major"]:
                self._withdraw(pin)
            elif pin.part["is_unconfirmed"] and pin.save:
                is_over = has_ended or pin.save.is_closed
                if has_changed or is_over or self._is_confirmed(pin.save):
                    self._withdraw(pin)  # To be judged again.
        for save in (*saves.closed, saves.current):
            if (own := saves.own_files(save)) and own != self._tried.get(save.index):
                self._pin_if_finished(save, own, now, rank_state)
        if changes.writes or changes.gone or changes.discarded or self._failures:
            waiting = [each for each in saves.closed if not each.is_pinned and each.index >= saves.current.index - 2]
            self._spool.keep_only([saves.contents.files, saves.current.files, *(each.files for each in waiting)])
            oldest = saves.closed[0] if saves.closed else saves.current
            self._tried = {index: own for index, own in self._tried.items() if index >= oldest.index}

    def close(self) -> None:
        self._spool.close()
        self._deletions.close()
        self.record["final_files"] = {path: [file.size, file.mtime] for path, file in self.listing.everything().items()}
        has_saved = any(pin.part["is_major"] for pin in self.pins.values())
        has_progressed = has_saved or self.stepped_at is not None or self.record["writer_info"]["has_ended_well"]
        self._store.write("ended", {"attempt": self._position.attempt, "has_progressed": has_progressed})

    def _follow(self, changes: Changes, now: float) -> None:
        saves, writer_info, contents = self._saves, self.record["writer_info"], self._saves.contents
        for path in changes.discarded:
            saves.discard(path, now)
        opened = self._writes.unfinished
        writes = changes.writes
        # One that was open and is now rewritten was never seen finished.
        rewritten = {each.path for each in writes if each.change is Change.REWRITTEN}
        saves.unfinished &= opened.keys() | changes.gone | rewritten
        present = saves.current
        saves.add_scan(writes, changes.gone, now, now - self._scanned_at)
        if present.is_whole:
            self.saved_again_at = now
        saves.unfinished = opened.keys() - self._writes.logs
        if changes.closed.keys() & saves.own_files(saves.current).keys():
            saves.current.changed_at = now
        for path, file in changes.closed.items():
            self._spool.keep(path, file, may_be_overwritten=not contents.entry_of(path).numbers)
        for write in writes:
            if pointers.is_pointer(write.path, write.file) and (write.file.size or write.file.link):
                self.pointed_at = write.at
            if contents.is_major(write.path, write.file):
                self.wrote_state_at = now
                self.record["has_overwritten"] |= write.path in self._baseline and not self._is_restored
            sizes = saves.pattern["sizes"].get(names.kind_of(write.path), ())
            if write.path in opened and write.change is Change.REWRITTEN and write.file.size in sizes:
                self._overwritten_open.add(write.path)
        self.record["logs"] = sorted(self._writes.logs)
        for save in (each for each in (*saves.closed, saves.current) if each.written and writes):
            level = MAJOR_LEVEL if save.is_major else MINOR_LEVEL
            if level > writer_info["level"]:
                writer_info["level"], writer_info["expects_all"], self._counted = level, self._all_wrote, set()
            if level == writer_info["level"] and not self._is_shared and not writer_info["expects_all"]:
                state = (each.path for each in writes if not saves.is_status_file(each.path))
                is_sharded = any(names.is_shard(path, self._position.world) for path in state)
                writer_info["expects_all"] = is_sharded or (save.is_major and self._position.node_rank > 0)
            if level == writer_info["level"] and len(self._counted) < ENOUGH_SAVES:
                self._counted.add(save.index)
            writer_info["begun"] = len(self._counted)
        if changes.discarded and self._counted == {saves.current.index} and not saves.current.written:
            self._counted, writer_info["begun"] = set(), 0  # All that it had written was a log.
            writer_info["level"] = INITIAL_LEVEL if self._baseline else EMPTY_LEVEL

    def _withdraw(self, pin: Pin) -> None:
        self.record["withdrawn"] = [*self.record["withdrawn"][-20:], id_of(pin.part)]
        self._store.drop(id_of(pin.part))
        del self.pins[pin.part["serial"]]
        if pin.save:
            self._tried.pop(pin.save.index, None)
            pin.save.is_pinned = any(each.save is pin.save for each in self.pins.values())

    def _pin_if_finished(self, save: Save, own: Files, now: float, rank_state: RankState) -> None:
        is_minor = not save.is_major and save.has_major_past
        if is_minor and now - self._minor_at < _MINOR_SECONDS and rank_state is RankState.RUNNING:
            return
        similarity = Similarity.SAME if save.is_closed else self._saves.similarity(save)
        if save.is_closed and save.changed_at == now and rank_state is RankState.FAILED and self._saves.lacks(save):
            return
        if not (save.is_whole if save.is_closed else self._is_finished(save, similarity, now, rank_state)):
            return
        if save.is_closed and any(self._is_open_still(path, file.mtime) for path, file in own.items()):
            return
        is_guess = similarity is Similarity.UNKNOWN and rank_state is RankState.RUNNING and not self._has_gone_on(save)
        is_unconfirmed = is_guess and not self._is_confirmed(save)
        self._tried[save.index] = own
        if pin := self._pin(save, now, is_unconfirmed):
            save.is_pinned, self._failures = save.is_pinned or not is_unconfirmed, 0
            self._minor_at = now
            is_first = not any(each.save is save and each is not pin for each in self.pins.values())
            pin.is_guess = is_unconfirmed or (is_guess and is_first)
        else:
            self._failures += 1
            if now - save.changed_at < _DOUBT_SECONDS:
                del self._tried[save.index]

    def _is_open_still(self, path: str, mtime: int) -> bool:
        now = self.listing.files.get(names.top_of(path), {}).get(path)
        return path in self._saves.unfinished and now is not None and now.mtime == mtime

    def _is_finished(self, save: Save, similarity: Similarity, now: float, rank_state: RankState) -> bool:
        own = self._saves.own_files(save)
        if own.keys() & self._saves.unfinished or (
            rank_state is RankState.FAILED and own.keys() & self._overwritten_open
        ):
            return False
        # If the job began to delete it before it was seen at rest, more of it may have come and gone unseen.
        was_not_at_rest = save.deleted_at and save.deleted_at - save.changed_at < completeness.MOMENT_SECONDS
        if (
            similarity is Similarity.UNKNOWN
            and rank_state is not RankState.SUCCEEDED
            and (was_not_at_rest or self._reason_to_wait(save))
        ):
            return False
        may_be_cut = own.keys() & self._overwritten_open or completeness.is_any_smaller(
            own, self._saves.pattern["sizes"]
        )
        if may_be_cut and rank_state is RankState.RUNNING and now - save.changed_at < _DOUBT_SECONDS:
            return False
        size = sum(file.size for file in own.values())
        return completeness.is_finished(similarity, rank_state, now - save.changed_at, self._is_shared, size)

    def _has_gone_on(self, save: Save) -> bool:
        return self.stepped_at is not None and self.stepped_at > save.last_at + completeness.NEXT_STEP_SECONDS

    def _is_confirmed(self, save: Save) -> bool:
        return self.confirmed_until > save.last_at - self._began_at

    def _reason_to_wait(self, save: Save) -> str | None:
        """Why silence does not show that a save is finished, which has nothing to be compared with."""
        if self._has_gone_on(save):
            return None
        if temporary := [*self._writes.temporaries, *filter(names.is_temporary, save.written)]:
            return f"{temporary[0]} may yet be renamed"
        contents = self._saves.contents
        old = [path for path in self._baseline if names.is_weights(path) and not contents.entry_of(path).numbers]
        stale = [path for path in old if save.files.get(path) == self._baseline[path]]
        if stale and save.written.keys() & old:
            return f"{stale[0]} is still as it was before"
        sharded = {names.kind_of(path) for path in save.written if names.is_shard(path, self._position.world)}
        found = max(
            (len(sizes) for kind, sizes in completeness.shape_of(save.written).items() if kind in sharded), default=0
        )
        return f"it has shards of {found} of {self._position.ranks} ranks" if 0 < found < self._position.ranks else None

    def _pin(self, save: Save, now: float, is_unconfirmed: bool = False) -> Pin | None:
        contents, files = self._saves.contents, dict(save.files)
        files = {**{path: file for path, file in contents.files.items() if pointers.is_pointer(path, file)}, **files}
        own = self._saves.own_files(save)
        is_numbered = any(contents.entry_of(path).is_checkpoint for path in files)
        for path, file in list(files.items()):  # Either kind may be in the middle of a rewrite.
            if is_numbered and pointers.is_pointer(path, file):
                files[path] = self._spool.nearest(path, file) or contents.files.get(path, file)
            elif save.is_major and self._saves.is_status_file(path):
                del files[path]
                files.update({path: kept} if (kept := self._spool.nearest(path, file)) else {})
        for path in pointers.referred_to(files, self._spool.sources(files), self.listing.folder, not save.index):
            files = {**self.listing.under(path), **files} if contents.entry_of(path).numbers else files
        logs = dict(each for log in self._writes.logs - files.keys() for each in self.listing.under(log).items())
        self._serial += 1
        part = describe_part(save, contents, self._position, self._serial, files, self._baseline)
        part["is_resumed"], part["is_unconfirmed"] = self._is_restored, is_unconfirmed
        part["at"] = round(max(save.last_at - self._began_at, 0.0), 3)
        manifest = parts.new_manifest(part, {**files, **logs}, str(self.listing.folder))
        manifest["logs"] = sorted(logs)
        manifest["carried"] = [path for path, file in files.items() if file.is_same(self._baseline.get(path))]
        manifest["pattern"] = self._saves.pattern_after(save)
        if not self._spool.pin(manifest):
            return None
        self.pins[self._serial] = pin = Pin(part, save if own else None, own, now)
        # To go back to it must not cost much room.
        numbered = {path for path in own if contents.entry_of(path).is_checkpoint}
        extra = sum(file.size for path, file in own.items() if path not in numbered)
        if extra <= max(names.SMALL_FILE_BYTES, part["size"] // 10):
            pin.worth_keeping = frozenset(numbered)
            for other in self.pins.values():
                if other.save is save and other is not pin:
                    other.worth_keeping = frozenset()
        return pin

    def problem(self, now: float) -> str | None:
        """Why the job's saves are not being kept."""
        saves, save = self._saves, self._saves.current
        fix = "If it is no part of a checkpoint, name it in the job's checkpoints.exclude"
        opened = [(since, path) for path, since in self._writes.unfinished.items() if path in saves.own_files(save)]
        is_still = now - save.changed_at > _WARN_SECONDS
        if opened and (is_still or now - min(opened)[0] > 6 * _WARN_SECONDS):
            return f"no checkpoint is finished while {min(opened)[1]} is open for writing. {fix}"
        is_major = self.record["writer_info"]["level"] == MAJOR_LEVEL
        recent = [each for each in saves.closed if each.written and each.is_major == is_major]
        if len(recent) >= ENOUGH_SAVES and not any(each.is_pinned for each in (*recent[-ENOUGH_SAVES:], save)):
            return (
                f"the last saves of {name_of(recent[-1].written, saves.contents)} were replaced before they could "
                "be seen whole, so they are not safe. Save less often, or give each checkpoint a number"
            )
        if self._spool.uncopied:
            return f"there is no room to keep {min(self._spool.uncopied)} while the job overwrites it"
        own = saves.own_files(save)
        if not is_still or not own or (own == self._tried.get(save.index) and not self.has_unconfirmed):
            return None
        if self.has_unconfirmed:
            why = "the ranks have printed no further step, nor that they have saved"
        elif lacking := saves.lacks(save):
            why = f"{lacking[0].replace('#', 'N')} is missing or smaller than before"
        elif saves.is_mixed(save):
            why = "its files may be of different saves"
        elif not (why := self._reason_to_wait(save) or ""):
            return None
        return f"{name_of(own, saves.contents)} is not yet known to be whole: {why}"
