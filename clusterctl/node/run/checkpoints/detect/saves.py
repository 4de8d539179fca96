"""Cutting the stream of one node's writes into saves, and learning what a whole one has. Nothing here does I/O.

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
from clusterctl.node.run.checkpoints.detect import shapes
from clusterctl.node.run.checkpoints.detect.contents import Contents
from clusterctl.node.run.checkpoints.detect.marks import Marks
from clusterctl.node.run.checkpoints.detect.shapes import Likeness, Shape
from clusterctl.node.run.checkpoints.listing import File, Files
from clusterctl.node.run.checkpoints.names import Entry, Numbers
from clusterctl.node.run.checkpoints.parts import Habits, Mark, new_habits

_REMEMBERED = 3
_OPEN_TO_LATE_FILES = 8
_FOLLOWERS = 16
# Files that differ only in a plain number, and come closer together than this, are pieces of one save.
_PIECES_SECONDS, _RANKS_SECONDS = 0.1, 2.0
# A small file that was written this long before the first save, and not in the second, is a setting.
_SETTING_SECONDS = 1.0
# One that is written this long after the weights tells of them, as a score does, and is no part of their save.
_NOTE_SECONDS = 30.0
_SOLOS_OF_A_REPORT = 2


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
    marks: dict[str, Mark] = field(default_factory=dict)
    files: Files = field(default_factory=dict)  # All that a restore brings back.
    is_major: bool = False
    has_major_past: bool = False
    is_adrift: bool = False  # Whole saves may have gone by unseen, so its files may be of different ones.
    deleted_at: float | None = None  # When the job was seen to delete one of its files, and so to be done with it.
    is_cut: bool = False  # One of them was never seen finished.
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


def _noted(shape: Shape, habits: Habits) -> str:
    key = str(max(map(int, habits["shapes"]), default=0) + 1)
    habits["shapes"][key] = shape
    return key


class Saves:
    def __init__(self, ranks: int, here: int, habits: Habits | None = None) -> None:
        """Of all the `ranks`, so many write `here`."""
        self.contents = Contents(ranks)
        self.habits = habits or new_habits()
        self.contents.reused.update(self.habits["reused"])
        self.current = Save(1)
        self.closed: collections.deque[Save] = collections.deque(maxlen=_OPEN_TO_LATE_FILES)
        self.unfinished: set[str] = set()  # Open for writing when last seen.
        self._ranks, self._here = ranks, here
        self._marks = Marks(ranks)
        self._solos: collections.Counter[str] = collections.Counter()
        self._behind: collections.Counter[str] = collections.Counter()  # Saves that a rank has yet to write.
        self._standing: set[str] = set()  # The checkpoints in the folder from before the present save.
        self._gone: set[str] = set()
        self._doubted: Shape | None = None
        self._spread = 0.0
        self._is_damaged = False
        self._has_major_past = False

    def start_with(self, own: Files, present: Iterable[str]) -> None:
        self.contents.start_with(own)
        self._note_standing(present)

    def _note_standing(self, paths: Iterable[str]) -> None:
        self._standing.update(entry.path for entry in map(self.contents.entry_of, paths) if entry.is_checkpoint)

    def is_report(self, path: str) -> bool:
        """Whether the job rewrites it between its saves, as it does a file that tells of its progress."""
        return self._solos[names.kind_of(path)] >= _SOLOS_OF_A_REPORT

    def _is_passenger(self, save: Save, path: str) -> bool:
        return save.is_major and self.is_report(path)

    def own_files(self, save: Save) -> Files:
        return {path: file for path, file in save.written.items() if not self._is_passenger(save, path)}

    def see(self, writes: Sequence[Write], gone: Collection[str], now: float, unseen: float) -> None:
        """One look's news. `unseen` is the time since the look before."""
        ahead = sorted(writes, key=lambda each: (each.at, each.file.mtime, self.contents.entry_of(each.path).numbers))
        self._standing -= {self.contents.entry_of(path).path for path in gone}
        if lost := self.current.written.keys() & gone:
            self.current.deleted_at = self.current.deleted_at or now
            self.current.is_cut |= bool(lost & self.unfinished)
        for at, write in enumerate(ahead):
            if self._take_late(write, now):
                continue
            if self._begins_next(write, now, unseen):
                kind = self.contents.entry_of(write.path).kind
                is_hurried = self._marks.is_hurried(kind, write.at, unseen)
                # What this look or the very first one added to it may be of a later save than the rest.
                is_unaligned = self.current.changed_at == now or not self.habits["saves"]
                self.current.is_cut |= is_hurried and is_unaligned and self._could_be_mixed(self.current)
                if is_hurried and kind in self.current.numbers:
                    self._marks.doubt(kind)
                later = (each for each in ahead[at:] if not pointers.is_mended(each.path, each.file))
                was_seen_once = now - self.current.changed_at <= unseen
                is_glimpse = was_seen_once and write.may_be_recreated and write.path in self.current.written
                self._close({names.kind_of(each.path) for each in later}, gone, now, is_glimpse)
                gone = ()
            self._add(write, now, unseen)
        save = self.current
        for path in gone:
            # The job may be making room for its next save, and this one is still to be kept.
            self._gone.add(path) if path in save.written or save.is_pinned else self.contents.remove(path)
        if writes or gone:
            self._describe(save)

    def discard(self, path: str, now: float) -> None:
        """It was no file of a save after all, but a log, or a stage on the way to one."""
        save, kind = self.current, self.contents.entry_of(path).kind
        self.contents.remove(path)
        save.files.pop(path, None)
        if save.written.pop(path, None):
            save.times.pop(path, None)
            save.changed_at = now
            save.is_major = any(self.contents.is_major(*each) for each in save.written.items())
            if all(self.contents.entry_of(each).kind != kind for each in save.written):
                save.numbers.pop(kind, None)
                self._marks.forget(kind)
            self._describe(save)

    def _state_of(self, save: Save) -> Files:
        own = self.own_files(save)
        is_numbered = any(self.contents.entry_of(path).is_checkpoint for path in own)
        return {path: file for path, file in own.items() if not (is_numbered and pointers.is_mended(path, file))}

    def _could_be_mixed(self, save: Save) -> bool:
        """Numbers tell which save a file is of."""
        own = self._state_of(save)
        return len(own) > 1 and not all(
            self.contents.entry_of(path).is_checkpoint or self._is_counted(path) for path in own
        )

    def _is_counted(self, path: str) -> bool:
        numbers = self.contents.entry_of(path).numbers
        return bool(numbers) and not names.may_be_rank(numbers, self._ranks)

    def _describe(self, save: Save) -> None:
        save.files, save.marks = dict(self.contents.files), dict(self._marks.by_kind)
        save.has_major_past = self._has_major_past

    def _take_late(self, write: Write, now: float) -> bool:
        """Ranks that do not wait for each other may still be writing a save while the next has begun."""
        path, entry = write.path, self.contents.entry_of(write.path)
        if not entry.numbers and self._behind[path] and write.change is Change.REWRITTEN:
            self._behind[path] -= 1
            self.contents.add(path, write.file)
            return True
        is_again = entry.numbers and write.change is Change.REWRITTEN and path in self.current.written
        if is_again and self._marks.by_kind[entry.kind]["count"] == 1:  # The number in gpt_1024.pt never changes.
            self._reuse(entry.path if entry.is_checkpoint else entry.kind, entry.kind)
        if not entry.numbers or self.current.numbers.get(entry.kind) == entry.numbers:
            return False
        save = next((each for each in reversed(self.closed) if each.numbers.get(entry.kind) == entry.numbers), None)
        is_newest = self._marks.is_newest(entry)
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
        return entry.path in self._standing and not self.contents.has(entry) and is_note

    def _reuse(self, name: str, kind: str) -> None:
        self.contents.reuse(name, kind)
        self.habits["reused"].append(name)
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
        self.habits["saves"][entry.kind] = [_noted(shapes.shape_of(pieces), self.habits)]
        self.habits["sizes"].update(shapes.shape_of(pieces))

    def _begins_next(self, write: Write, now: float, unseen: float) -> bool:
        save, path, entry = self.current, write.path, self.contents.entry_of(write.path)
        if not save.written or write.change is Change.CONTINUED:
            return False
        if save.deleted_at:  # In the very look that saw the deletion, this may yet be the save's last file.
            is_follower = any(entry.kind in self.habits["followers"].get(kind, ()) for kind in save.numbers)
            is_tail = path not in save.written and (is_follower or entry.numbers in save.numbers.values())
            is_alike = save.numbers.get(entry.kind, entry.numbers) == entry.numbers
            if not (save.deleted_at == now and is_tail and is_alike and (is_follower or entry.numbers)):
                return True
        if self._is_passenger(save, path):
            return save.is_pinned
        if (
            save.is_adrift
            and self._could_be_mixed(save)
            and write.at - save.last_at > max(self._spread + self._marks.pace(entry.kind) / 3, 2 * unseen)
        ):
            return True
        if path in save.written:
            return not entry.numbers
        if entry.kind not in save.numbers:
            is_ahead = any(kind in save.numbers for kind in self.habits["followers"].get(entry.kind, ()))
            return is_ahead and self.likeness(save) in (Likeness.SAME, Likeness.SIMILAR)
        if entry.numbers == save.numbers[entry.kind]:
            return False
        pause = _RANKS_SECONDS if names.may_be_rank(entry.numbers, self._ranks) else _PIECES_SECONDS
        return entry.is_checkpoint or self._marks.since_last(entry.kind, write.at) > pause

    def _add(self, write: Write, now: float, unseen: float) -> None:
        save, path, entry = self.current, write.path, self.contents.entry_of(write.path)
        is_major = self.contents.is_major(path, write.file)
        if is_major:
            self._solos.pop(names.kind_of(path), None)
        self._gone.discard(path)
        self.contents.add(path, write.file)
        if entry.kind not in save.numbers:
            self._mark(write, entry, unseen)
        elif entry.numbers != save.numbers[entry.kind]:
            self._marks.renumber(entry, write.at)
        save.numbers[entry.kind] = entry.numbers
        save.written[path] = write.file
        save.is_major |= is_major
        self._marks.classify(entry.kind, is_major, names.is_shard(path, self._ranks))
        if not self._is_passenger(save, path) or path not in save.times:
            save.times[path], save.changed_at = write.at, now
        if write.change is Change.CONTINUED and not entry.numbers and self._marks.pace(entry.kind):
            save.is_adrift |= self._marks.pace(entry.kind) - self._spread < unseen

    def _mark(self, write: Write, entry: Entry, unseen: float) -> None:
        is_hurried = self._marks.is_hurried(entry.kind, write.at, unseen) and write.change is not Change.CONTINUED
        self._marks.count(entry, write.at, self.is_report(write.path))
        if is_hurried:
            self._marks.doubt(entry.kind)
        is_beside = self.is_report(write.path) and (self.current.is_major or self._has_major_past)
        self.current.is_adrift |= is_hurried and not entry.numbers and not is_beside

    def _kinds_saved(self, files: Files) -> set[str]:
        """To add a file to a checkpoint that was finished is not to save one."""
        return {entry.kind for entry in map(self.contents.entry_of, files) if entry.path not in self._standing}

    def _precedents(self, save: Save) -> list[list[Shape]]:
        kinds = self._kinds_saved(self.own_files(save))
        histories = {tuple(self.habits["saves"][kind]) for kind in kinds if kind in self.habits["saves"]}
        return [[self.habits["shapes"][key] for key in keys] for keys in histories]

    def missing(self, save: Save) -> list[str]:
        reports = {kind for kind, solos in self._solos.items() if solos >= _SOLOS_OF_A_REPORT and save.is_major}
        return shapes.missing_from(shapes.shape_of(save.written), self._precedents(save), reports)

    def lacks(self, save: Save) -> list[str]:
        """The kinds of file that are missing or too small."""
        return self.missing(save) or shapes.shrunk_in(shapes.shape_of(self.own_files(save)), self.habits["sizes"])

    def is_mixed(self, save: Save) -> bool:
        """Whether its files may be of different saves. They are not if they came as close together as usual."""
        own = self.own_files(save)
        if save.is_cut or (self._is_damaged and not save.is_major):
            return True
        if not save.is_adrift or not self._could_be_mixed(save):
            return False
        marks = save.marks if save.is_closed else self._marks.by_kind
        pace = min(marks[self.contents.entry_of(path).kind]["pace"] for path in own)
        return abs(save.spread - self._spread) >= pace / 3

    def likeness(self, save: Save) -> Likeness:
        own, sizes = self.own_files(save), self.habits["sizes"]
        shape = shapes.shape_of(own)
        # A save that could not be learnt from still shows what the next one must have.
        alike = [each for each in self.closed if each.is_major == save.is_major]
        if (
            alike
            and not self.habits["saves"]
            and shapes.missing_from(shape, [[shapes.shape_of(alike[-1].written)]], ())
        ):
            return Likeness.LACKING
        if self.lacks(save) or self.is_mixed(save) or not any(file.size or file.link for file in own.values()):
            return Likeness.LACKING
        novel = [path for path in own if names.kind_of(path) not in sizes]
        is_weighty = any(self.contents.is_major(path, own[path]) or names.is_temporary(path) for path in novel)
        if is_weighty or len(novel) == len(own):
            return Likeness.UNKNOWN
        return Likeness.SAME if all(sizes.get(kind) == each for kind, each in shape.items()) else Likeness.SIMILAR

    def _close(self, ahead: set[str], gone: Collection[str], now: float, is_glimpse: bool) -> None:
        """`ahead` are the kinds of file that were written next, as far as this look saw.

        With `is_glimpse`, no look saw the save at rest, and it may have been deleted since.
        """
        save = self.current
        self._describe(save)
        shape, lost = shapes.shape_of(save.written), {*gone, *self._gone}
        missing, like = self.missing(save), self.likeness(save)
        stragglers = self._stragglers(save, missing)
        # Files that it lacks may have come and gone unseen, unless the save before lacked them too.
        has_lost = any(path in save.written or names.kind_of(path) in missing for path in lost)
        is_new = not self._precedents(save) and not save.is_pinned
        is_unseen = ahead - shape.keys() if is_new else ahead.intersection(missing)
        is_doubtful = bool((is_new or missing) and (has_lost or is_unseen or is_glimpse))
        counts = {kind: [len(sizes)] for kind, sizes in shape.items()}
        has_rested = (save.deleted_at or now) - save.changed_at >= shapes.MOMENT_SECONDS
        is_doubtful &= not (has_rested and counts == self._doubted)
        self._doubted = counts if is_doubtful and has_rested else None
        is_short = like is Likeness.LACKING and has_lost and not missing
        is_cut = is_short or self.unfinished & self._state_of(save).keys()
        is_mixed = self.is_mixed(save)
        save.is_closed, save.is_whole = True, not (is_doubtful or stragglers or is_cut or is_mixed)
        if not is_mixed:
            self._behind.update(path for path in stragglers if not self.contents.entry_of(path).numbers)
        if save.is_whole:
            self._learn(save, self.habits)
            if (save.is_major or not self._has_major_past) and not save.is_adrift:
                owed = self.habits["saves"]
                times = [at for path, at in save.times.items() if self.contents.entry_of(path).kind in owed]
                self._spread = max(times, default=0) - min(times, default=0)
        if save.is_major:
            self._has_major_past, self._is_damaged = True, not save.is_whole
            for path in save.written:
                if not self.is_report(path):
                    self._solos.pop(names.kind_of(path), None)
        else:
            self._solos.update(shape.keys())
        for path in lost:
            self.contents.remove(path)
        self._note_standing(save.written.keys() - lost if save.is_whole else ())
        self._gone = set()
        self.closed.append(save)
        self.current = Save(save.index + 1, is_adrift=(save.is_adrift or save.is_cut) and not save.is_whole)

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

    def habits_after(self, save: Save) -> Habits:
        """What an attempt that resumes from it should expect."""
        habits = copy.deepcopy(self.habits)
        if not save.is_closed:
            self._learn(save, habits)
        return habits

    def _learn(self, save: Save, habits: Habits) -> None:
        own = self.own_files(save)
        habits["sizes"].update(shapes.shape_of(own))
        began = min((save.times.get(path, 0) for path in own if self.contents.is_major(path, own[path])), default=0)
        weighty = {path for path, file in own.items() if names.is_weights(path) or file.size > names.SMALL_FILE_BYTES}
        ended = max((save.times.get(path, 0) for path in weighty), default=save.last_at)
        notes = {path for path in own if save.times.get(path, 0) > ended + _NOTE_SECONDS}
        own = {
            path: file for path, file in own.items() if path not in notes and not self._is_setting(save, path, began)
        }
        shape, kinds = shapes.shape_of(own), self._kinds_saved(own)
        order = [kind for kind in save.numbers if kind in kinds]
        key = _noted(shape, habits)
        for at, kind in enumerate(order):
            habits["saves"][kind] = [*habits["saves"].get(kind, [])[1 - _REMEMBERED :], key]
            habits["followers"][kind] = order[at + 1 : at + 1 + _FOLLOWERS]
        used = {key for keys in habits["saves"].values() for key in keys}
        habits["shapes"] = {key: each for key, each in habits["shapes"].items() if key in used}

    def _is_setting(self, save: Save, path: str, began: float) -> bool:
        entry = self.contents.entry_of(path)
        is_first = not entry.numbers and entry.kind not in self.habits["saves"] and not self._has_major_past
        return is_first and save.times.get(path, began) < began - _SETTING_SECONDS
