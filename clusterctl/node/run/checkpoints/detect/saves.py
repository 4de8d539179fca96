"""Cutting the stream of one node's writes into saves, and learning what a whole one has. No I/O.

A save lasts until the job writes one of its files again, or the successor of one. That is the only proof that the job
was done with it, so only then is it learnt from. Until then it is judged by the saves before it.
"""

from __future__ import annotations

import collections
import copy
import enum
from dataclasses import dataclass, field
from typing import Collection, Iterable, NamedTuple, Sequence

from clusterctl.node.run.checkpoints import names, pointers
from clusterctl.node.run.checkpoints.detect import completeness
from clusterctl.node.run.checkpoints.detect.completeness import Similarity
from clusterctl.node.run.checkpoints.detect.contents import Contents
from clusterctl.node.run.checkpoints.detect.versions import VersionCounter
from clusterctl.node.run.checkpoints.listing import File, Files
from clusterctl.node.run.checkpoints.names import Entry, Numbers
from clusterctl.node.run.checkpoints.parts import SavePattern, Shape, new_pattern
from clusterctl.node.run.model.checkpoints import Version

_REMEMBERED = 3
_OPEN_TO_LATE_FILES = 8
_FOLLOWERS = 16
# Files that differ only in a plain number, and come closer together than this, are pieces of one save.
_PIECES_SECONDS, _RANKS_SECONDS = 0.1, 2.0
# A small file that was written this long before the first save, and not in the second, is a setting.
_SETTING_SECONDS = 1.0
# One that is written this long after the weights is a note on them, such as a score, and is no part of their save.
_NOTE_SECONDS = 30.0
_LONE_WRITES_OF_A_STATUS_FILE = 2


class Change(enum.Enum):
    NEW = enum.auto()
    CONTINUED = enum.auto()  # More of the same version.
    REWRITTEN = enum.auto()


class Write(NamedTuple):
    path: str
    file: File
    at: float
    change: Change
    may_be_recreated: bool = False  # The job may have deleted the version before, and other files with it.


@dataclass(eq=False)
class Save:
    index: int
    written: Files = field(default_factory=dict)
    times: dict[str, float] = field(default_factory=dict)
    numbers: dict[str, Numbers] = field(default_factory=dict)  # By the kind of each entry, in the order of writing.
    versions: dict[str, Version] = field(default_factory=dict)
    files: Files = field(default_factory=dict)  # All that a restore brings back.
    is_major: bool = False
    has_major_past: bool = False  # An earlier save of this attempt was major.
    is_undersampled: bool = False  # Whole saves may have gone by unseen, so its files may be of different ones.
    deleted_at: float | None = None  # When the job was seen to delete one of its files, and so to be done with it.
    is_cut_short: bool = False  # One of them was never seen finished.
    is_closed: bool = False
    is_whole: bool = False  # Known once it is closed.
    is_pinned: bool = False
    changed_at: float = 0.0

    @property
    def last_at(self) -> float:
        return max(self.times.values(), default=0.0)

    @property
    def spread(self) -> float:
        return self.last_at - min(self.times.values(), default=0.0)


def _add_shape(shape: Shape, pattern: SavePattern) -> str:
    key = str(max(map(int, pattern["shapes"]), default=0) + 1)
    pattern["shapes"][key] = shape
    return key


class Saves:
    def __init__(self, ranks: int, here: int, pattern: SavePattern | None = None) -> None:
        """Of all the `ranks`, so many write `here`."""
        self.contents = Contents(ranks)
        self.pattern = pattern or new_pattern()
        self.contents.reused.update(self.pattern["reused"])
        self.current = Save(1)
        self.closed: collections.deque[Save] = collections.deque(maxlen=_OPEN_TO_LATE_FILES)
        self.unfinished: set[str] = set()  # Open for writing when last seen.
        self._ranks, self._here = ranks, here
        self._versions = VersionCounter(ranks)
        self._lone_writes: collections.Counter[str] = collections.Counter()  # Of each kind, in minor saves.
        self._behind: collections.Counter[str] = collections.Counter()  # Saves that a rank has yet to write.
        self._earlier_checkpoints: set[str] = set()  # The checkpoints in the folder from before the present save.
        self._gone: set[str] = set()
        self._doubted: Shape | None = None  # The counts of files in the last save, if some may have gone unseen.
        self._spread = 0.0  # Seconds from the first write of the last whole save to its last.
        self._is_damaged = False  # The last major save was not whole.
        self._has_major_past = False

    def start_with(self, own: Files, present: Iterable[str]) -> None:
        for path in sorted(own, key=lambda each: self.contents.entry_of(each).numbers):
            self.contents.add(path, own[path])
        self._note_checkpoints(present)

    def _note_checkpoints(self, paths: Iterable[str]) -> None:
        self._earlier_checkpoints.update(
            entry.path for entry in map(self.contents.entry_of, paths) if entry.is_checkpoint
        )

    def is_status_file(self, path: str) -> bool:
        """Whether the job also rewrites it between its saves, as it does a progress.json."""
        return self._lone_writes[names.kind_of(path)] >= _LONE_WRITES_OF_A_STATUS_FILE

    def _is_incidental(self, save: Save, path: str) -> bool:
        return save.is_major and self.is_status_file(path)

    def own_files(self, save: Save) -> Files:
        """What it wrote, without the status files that merely changed meanwhile."""
        return {path: file for path, file in save.written.items() if not self._is_incidental(save, path)}

    def add_scan(self, writes: Sequence[Write], gone: Collection[str], now: float, scan_gap: float) -> None:
        """One scan's changes. `scan_gap` is the time since the scan before."""
        ahead = sorted(writes, key=self._order)
        self._earlier_checkpoints -= {self.contents.entry_of(path).path for path in gone}
        if lost := self.current.written.keys() & gone:
            self.current.deleted_at = self.current.deleted_at or now
            self.current.is_cut_short |= bool(lost & self.unfinished)
        for at, write in enumerate(ahead):
            if self._take_late(write, now):
                continue
            if self._begins_next(write, now, scan_gap):
                kind = self.contents.entry_of(write.path).kind
                is_too_fast = self._versions.is_too_fast(kind, write.at, scan_gap)
                # What this scan or the very first one added to it may be of a later save than the rest.
                is_unaligned = self.current.changed_at == now or not self.pattern["saves"]
                self.current.is_cut_short |= is_too_fast and is_unaligned and self._could_be_mixed(self.current)
                if is_too_fast and kind in self.current.numbers:
                    self._versions.doubt(kind)
                later = (each for each in ahead[at:] if not pointers.is_pointer(each.path, each.file))
                was_seen_once = now - self.current.changed_at <= scan_gap
                was_not_at_rest = was_seen_once and write.may_be_recreated and write.path in self.current.written
                self._close({names.kind_of(each.path) for each in later}, gone, now, was_not_at_rest)
                gone = ()
            self._add(write, now, scan_gap)
        save = self.current
        for path in gone:
            # The job may be making room for its next save, and this one is still to be kept.
            self._gone.add(path) if path in save.written or save.is_pinned else self.contents.remove(path)
        if writes or gone:
            self._describe(save)

    def _order(self, write: Write) -> tuple[float, int, bool, Numbers]:
        """Files' times are coarse. Among equal ones, a pointer was written after the checkpoint that it names."""
        is_pointer = pointers.is_pointer(write.path, write.file)
        return write.at, write.file.mtime, is_pointer, self.contents.entry_of(write.path).numbers

    def discard(self, path: str, now: float) -> None:
        """It was no file of a save after all, but a log, or a temporary file."""
        save, kind = self.current, self.contents.entry_of(path).kind
        self.contents.remove(path)
        save.files.pop(path, None)
        if save.written.pop(path, None):
            save.times.pop(path, None)
            save.changed_at = now
            save.is_major = any(self.contents.is_major(*each) for each in save.written.items())
            if all(self.contents.entry_of(each).kind != kind for each in save.written):
                save.numbers.pop(kind, None)
                self._versions.forget(kind)
            self._describe(save)

    def _state_of(self, save: Save) -> Files:
        own = self.own_files(save)
        is_numbered = any(self.contents.entry_of(path).is_checkpoint for path in own)
        return {path: file for path, file in own.items() if not (is_numbered and pointers.is_pointer(path, file))}

    def _could_be_mixed(self, save: Save) -> bool:
        """Numbers tell which save a file is of."""
        own = self._state_of(save)
        is_numbered = all(self.contents.entry_of(path).is_checkpoint or self._is_counted(path) for path in own)
        return len(own) > 1 and not is_numbered

    def _is_counted(self, path: str) -> bool:
        numbers = self.contents.entry_of(path).numbers
        return bool(numbers) and not names.may_be_rank(numbers, self._ranks)

    def _describe(self, save: Save) -> None:
        save.files, save.versions = dict(self.contents.files), dict(self._versions.by_kind)
        save.has_major_past = self._has_major_past

    def _take_late(self, write: Write, now: float) -> bool:
        """Ranks that do not wait for each other may still be writing a save while the next has begun."""
        path, entry = write.path, self.contents.entry_of(write.path)
        if not entry.numbers and self._behind[path] and write.change is Change.REWRITTEN:
            self._behind[path] -= 1
            self.contents.add(path, write.file)
            return True
        is_again = entry.numbers and write.change is Change.REWRITTEN and path in self.current.written
        if is_again and self._versions.by_kind[entry.kind]["count"] == 1:  # The number in gpt_1024.pt never changes.
            self._reuse(entry.path if entry.is_checkpoint else entry.kind, entry.kind)
        if not entry.numbers or self.current.numbers.get(entry.kind) == entry.numbers:
            return False
        save = next((each for each in reversed(self.closed) if each.numbers.get(entry.kind) == entry.numbers), None)
        is_newest = self._versions.is_newest(entry)
        if save and not is_newest and (path not in save.written or write.change is Change.CONTINUED):
            if path in self.contents.files or not entry.is_checkpoint:
                self.contents.add(path, write.file)
            save.written[path] = save.files[path] = write.file
            save.changed_at, save.is_whole = now, not (self.lacks(save) or self.is_mixed(save))
            return True
        is_saved_again = write.change is Change.REWRITTEN and self.contents.is_major(path, write.file)
        if is_saved_again and not is_newest and not names.counts_steps(entry.path):
            self._join_pieces(entry)
            return False
        # A note that is added to an earlier checkpoint, such as its score, does not make that the newest.
        is_note = not (write.change is Change.REWRITTEN and names.is_weights(path))
        return entry.path in self._earlier_checkpoints and not self.contents.has(entry) and is_note

    def _reuse(self, name: str, kind: str) -> None:
        self.contents.reuse(name, kind)
        self.pattern["reused"].append(name)
        self.current.numbers[kind] = ()

    def _join_pieces(self, entry: Entry) -> None:
        """layer_0.pt and layer_1.pt were no two saves."""
        pieces = {
            path: file
            for save in (*self.closed, self.current)
            for path, file in save.files.items()
            if self.contents.entry_of(path).kind == entry.kind and path not in self._gone
        }
        self._reuse(entry.kind, entry.kind)
        self.contents.files.update(pieces)
        self.current.written.update(pieces)
        self.pattern["saves"][entry.kind] = [_add_shape(completeness.shape_of(pieces), self.pattern)]
        self.pattern["sizes"].update(completeness.shape_of(pieces))

    def _begins_next(self, write: Write, now: float, scan_gap: float) -> bool:
        save, path, entry = self.current, write.path, self.contents.entry_of(write.path)
        if not save.written or write.change is Change.CONTINUED:
            return False
        if save.deleted_at:  # In the very scan that saw the deletion, this may yet be the save's last file.
            is_follower = any(entry.kind in self.pattern["followers"].get(kind, ()) for kind in save.numbers)
            is_tail = path not in save.written and (is_follower or entry.numbers in save.numbers.values())
            is_alike = save.numbers.get(entry.kind, entry.numbers) == entry.numbers
            if not (save.deleted_at == now and is_tail and is_alike and (is_follower or entry.numbers)):
                return True
        if self._is_incidental(save, path):
            return save.is_pinned
        longest_pause = max(self._spread + self._versions.interval(entry.kind) / 3, 2 * scan_gap)
        if save.is_undersampled and self._could_be_mixed(save) and write.at - save.last_at > longest_pause:
            return True
        if path in save.written:
            return not entry.numbers
        if entry.kind not in save.numbers:
            is_ahead = any(kind in save.numbers for kind in self.pattern["followers"].get(entry.kind, ()))
            return is_ahead and self.similarity(save) in (Similarity.SAME, Similarity.SIMILAR)
        if entry.numbers == save.numbers[entry.kind]:
            return False
        pause = _RANKS_SECONDS if names.may_be_rank(entry.numbers, self._ranks) else _PIECES_SECONDS
        return entry.is_checkpoint or self._versions.since_last(entry.kind, write.at) > pause

    def _add(self, write: Write, now: float, scan_gap: float) -> None:
        save, path, entry = self.current, write.path, self.contents.entry_of(write.path)
        is_major = self.contents.is_major(path, write.file)
        if is_major:
            self._lone_writes.pop(names.kind_of(path), None)
        self._gone.discard(path)
        self.contents.add(path, write.file)
        if entry.kind not in save.numbers:
            self._count_version(write, entry, scan_gap)
        elif entry.numbers != save.numbers[entry.kind]:
            self._versions.renumber(entry, write.at)
        save.numbers[entry.kind] = entry.numbers
        save.written[path] = write.file
        save.is_major |= is_major
        self._versions.classify(entry.kind, is_major, names.is_shard(path, self._ranks))
        if not self._is_incidental(save, path) or path not in save.times:
            save.times[path], save.changed_at = write.at, now
        if write.change is Change.CONTINUED and not entry.numbers and self._versions.interval(entry.kind):
            save.is_undersampled |= self._versions.interval(entry.kind) - self._spread < scan_gap

    def _count_version(self, write: Write, entry: Entry, scan_gap: float) -> None:
        is_too_fast = (
            self._versions.is_too_fast(entry.kind, write.at, scan_gap) and write.change is not Change.CONTINUED
        )
        self._versions.count(entry, write.at, self.is_status_file(write.path))
        if is_too_fast:
            self._versions.doubt(entry.kind)
        is_beside = self.is_status_file(write.path) and (self.current.is_major or self._has_major_past)
        self.current.is_undersampled |= is_too_fast and not entry.numbers and not is_beside

    def _kinds_saved(self, files: Files) -> set[str]:
        """To add a file to a checkpoint that was finished is not to save one."""
        return {
            entry.kind for entry in map(self.contents.entry_of, files) if entry.path not in self._earlier_checkpoints
        }

    def _precedents(self, save: Save) -> list[list[Shape]]:
        kinds = self._kinds_saved(self.own_files(save))
        histories = {tuple(self.pattern["saves"][kind]) for kind in kinds if kind in self.pattern["saves"]}
        return [[self.pattern["shapes"][key] for key in keys] for keys in histories]

    def missing(self, save: Save) -> list[str]:
        status_files = {kind for kind, count in self._lone_writes.items() if count >= _LONE_WRITES_OF_A_STATUS_FILE}
        excused = status_files if save.is_major else ()
        return completeness.missing_from(completeness.shape_of(save.written), self._precedents(save), excused)

    def lacks(self, save: Save) -> list[str]:
        """The kinds of file that are missing or too small."""
        return self.missing(save) or completeness.shrunk_in(
            completeness.shape_of(self.own_files(save)), self.pattern["sizes"]
        )

    def is_mixed(self, save: Save) -> bool:
        """Whether its files may be of different saves. They are not if they came as close together as usual."""
        own = self.own_files(save)
        if save.is_cut_short or (self._is_damaged and not save.is_major):
            return True
        if not save.is_undersampled or not self._could_be_mixed(save):
            return False
        versions = save.versions if save.is_closed else self._versions.by_kind
        interval = min(versions[self.contents.entry_of(path).kind]["interval"] for path in own)
        return abs(save.spread - self._spread) >= interval / 3

    def similarity(self, save: Save) -> Similarity:
        own, sizes = self.own_files(save), self.pattern["sizes"]
        shape = completeness.shape_of(own)
        # A save that could not be learnt from still shows what the next one must have.
        alike = [each for each in self.closed if each.is_major == save.is_major]
        last = [[completeness.shape_of(alike[-1].written)]] if alike and not self.pattern["saves"] else []
        if completeness.missing_from(shape, last, ()):
            return Similarity.LACKING
        if self.lacks(save) or self.is_mixed(save) or not any(file.size or file.link for file in own.values()):
            return Similarity.LACKING
        novel = [path for path in own if names.kind_of(path) not in sizes]
        has_new_state = any(self.contents.is_major(path, own[path]) or names.is_temporary(path) for path in novel)
        if has_new_state or len(novel) == len(own):
            return Similarity.UNKNOWN
        return Similarity.SAME if all(sizes.get(kind) == each for kind, each in shape.items()) else Similarity.SIMILAR

    def _close(self, ahead: set[str], gone: Collection[str], now: float, was_not_at_rest: bool) -> None:
        """`ahead` are the kinds of file that were written next, as far as this scan saw.

        With `was_not_at_rest`, no scan saw the save at rest, and it may have been deleted since.
        """
        save = self.current
        self._describe(save)
        shape, lost = completeness.shape_of(save.written), {*gone, *self._gone}
        missing, similarity = self.missing(save), self.similarity(save)
        stragglers = self._stragglers(save, missing)
        # Files that it lacks may have come and gone unseen, unless the save before lacked them too.
        has_lost = any(path in save.written or names.kind_of(path) in missing for path in lost)
        is_new = not self._precedents(save) and not save.is_pinned
        is_unseen = ahead - shape.keys() if is_new else ahead.intersection(missing)
        is_doubtful = bool((is_new or missing) and (has_lost or is_unseen or was_not_at_rest))
        counts = {kind: [len(sizes)] for kind, sizes in shape.items()}
        has_rested = (save.deleted_at or now) - save.changed_at >= completeness.MOMENT_SECONDS
        is_doubtful &= not (has_rested and counts == self._doubted)
        self._doubted = counts if is_doubtful and has_rested else None
        is_short = similarity is Similarity.LACKING and has_lost and not missing
        is_cut_short = is_short or self.unfinished & self._state_of(save).keys()
        is_mixed = self.is_mixed(save)
        save.is_closed, save.is_whole = True, not (is_doubtful or stragglers or is_cut_short or is_mixed)
        if not is_mixed:
            self._behind.update(path for path in stragglers if not self.contents.entry_of(path).numbers)
        if save.is_whole:
            self._learn(save, self.pattern)
            if (save.is_major or not self._has_major_past) and not save.is_undersampled:
                known = self.pattern["saves"]
                times = [at for path, at in save.times.items() if self.contents.entry_of(path).kind in known]
                self._spread = max(times, default=0) - min(times, default=0)
        if save.is_major:
            self._has_major_past, self._is_damaged = True, not save.is_whole
            for path in save.written:
                if not self.is_status_file(path):
                    self._lone_writes.pop(names.kind_of(path), None)
        else:
            self._lone_writes.update(shape.keys())
        for path in lost:
            self.contents.remove(path)
        self._note_checkpoints(save.written.keys() - lost if save.is_whole else ())
        self._gone = set()
        self.closed.append(save)
        self.current = Save(
            save.index + 1, is_undersampled=(save.is_undersampled or save.is_cut_short) and not save.is_whole
        )

    def _stragglers(self, save: Save, missing: list[str]) -> list[str]:
        """Files of other ranks that it lacks. That this rank has gone on says nothing about them."""
        begun = {names.kind_of(path): path for path in save.written}
        stragglers = []
        counts = collections.Counter(map(names.kind_of, save.written))
        for kind in (each for each in missing if 0 < counts[each] < self._here):
            if not self.contents.entry_of(begun[kind]).numbers:
                stale = (path for path in self.contents.files.keys() - save.written.keys() if path not in self._gone)
                stragglers += [path for path in stale if names.kind_of(path) == kind]
            elif any(names.is_shard(path, self._ranks) for path in save.written if names.kind_of(path) == kind):
                stragglers.append(begun[kind])
        return stragglers

    def pattern_after(self, save: Save) -> SavePattern:
        """What an attempt that resumes from it should expect."""
        pattern = copy.deepcopy(self.pattern)
        if not save.is_closed:
            self._learn(save, pattern)
        return pattern

    def _learn(self, save: Save, pattern: SavePattern) -> None:
        own = self.own_files(save)
        pattern["sizes"].update(completeness.shape_of(own))
        began = min((save.times.get(path, 0) for path in own if self.contents.is_major(path, own[path])), default=0)
        large = {path for path, file in own.items() if names.is_weights(path) or file.size > names.SMALL_FILE_BYTES}
        ended = max((save.times.get(path, 0) for path in large), default=save.last_at)
        notes = {path for path in own if save.times.get(path, 0) > ended + _NOTE_SECONDS}
        notes |= {path for path in own if self._is_setting(save, path, began)}
        own = {path: file for path, file in own.items() if path not in notes}
        shape, kinds = completeness.shape_of(own), self._kinds_saved(own)
        order = [kind for kind in save.numbers if kind in kinds]
        key = _add_shape(shape, pattern)
        for at, kind in enumerate(order):
            pattern["saves"][kind] = [*pattern["saves"].get(kind, [])[1 - _REMEMBERED :], key]
            pattern["followers"][kind] = order[at + 1 : at + 1 + _FOLLOWERS]
        used = {key for keys in pattern["saves"].values() for key in keys}
        pattern["shapes"] = {key: each for key, each in pattern["shapes"].items() if key in used}

    def _is_setting(self, save: Save, path: str, began: float) -> bool:
        entry = self.contents.entry_of(path)
        is_first = not entry.numbers and entry.kind not in self.pattern["saves"] and not self._has_major_past
        return is_first and save.times.get(path, began) < began - _SETTING_SECONDS
