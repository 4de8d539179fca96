"""Turning what changed in the folder into writes, with logs and temporary files told apart by how they are written."""

from __future__ import annotations

import collections
import contextlib
import posixpath
import time
from typing import NamedTuple

from clusterctl.node.run.checkpoints import names
from clusterctl.node.run.checkpoints.detect.saves import Change, Write
from clusterctl.node.run.checkpoints.listing import File, Files, Listing, file_at, open_for_writing

_TAIL_BYTES = 256
# A small file that has stayed open since this long before another was written is a log, as is one that keeps growing.
_OPEN_LOG_SECONDS, _OPEN_LOG_GROWTHS = 1.0, 4
# A file that keeps a temporary name for this long is meant to have it.
_PERMANENT_SECONDS = 5.0


class Changes(NamedTuple):
    writes: list[Write]
    closed: Files  # These can be kept now.
    gone: set[str]
    discarded: set[str]  # They turned out to be logs, locks or temporary files.


class Writes:
    def __init__(self, listing: Listing, ranks: int, is_shared: bool) -> None:
        self.logs: set[str] = set()
        self.unfinished: dict[str, float] = {}  # Since when each has been open for writing.
        self.temporaries: dict[str, float] = {}  # Since when each has been there.
        self._listing, self._ranks, self._is_shared = listing, ranks, is_shared
        self._known: Files = listing.everything()
        self._tails = {path: self._tail(path, f.size) for path, f in self._known.items() if names.is_byproduct(path)}
        self._once_closed: set[str] = set()
        self._saved_kinds: set[str] = set()  # Files like these were saved whole, so none is a log for being open.
        self._held: set[str] = set()  # Open while other files were written.
        self._permanent = {path for path in self._known if names.is_temporary(path)}
        self._growths: collections.Counter[str] = collections.Counter()
        self._unsettled: Files = {}  # On shared storage: kept only if the next scan finds them unchanged.

    def read(self, changed: Files, gone: set[str], now: float, before: float) -> Changes:
        """`before` is the time of the scan before."""
        changes = Changes([], {}, set(), set())
        self._follow_removals(changed, gone, changes)
        changed = self._without_temporaries(changed, now)
        watched = {*changed, *self.unfinished} - {path for path in self.logs if path not in self.unfinished}
        opened = open_for_writing(self._listing.folder, watched)
        clock = time.time_ns()  # Read once, so that files of equal times stay equal.
        for path, file in changed.items():
            if not file.is_same(file_at(self._listing.folder / path)):
                opened.add(path)  # It was being written a moment ago.
            was_log, change = path in self.logs, self._change(path, file, path in opened)
            may_be_recreated = change is Change.REWRITTEN and self._has_folder_changed(path)
            self._known[path] = file
            if change is None:
                changes.discarded.update(() if was_log else [path])
                continue
            age = (clock - file.mtime) / 1e9 if not file.link else 0.0
            changes.writes.append(Write(path, file, min(max(now - age, before), now), change, may_be_recreated))
        self._follow_openings(changed, opened, now, changes)
        return changes

    def _has_folder_changed(self, path: str) -> bool:
        """Whether names came or went beside the file since its last version. To overwrite it leaves them alone."""
        try:
            return (self._listing.folder / path).parent.stat().st_mtime_ns > self._known[path].mtime
        except OSError:
            return True

    def _follow_removals(self, changed: Files, gone: set[str], changes: Changes) -> None:
        arrived = {(file.size, file.mtime, file.link): path for path, file in changed.items()}
        for path in gone:
            self.temporaries.pop(path, None)
            if file := self._known.pop(path, None):
                # .model.pt.0 becomes model.pt on its way in, while last.pt becomes last.pt.old on its way out.
                new = arrived.get((file.size, file.mtime, file.link), path)
                steps = zip(path.split("/"), new.split("/"))
                was_temporary = new != path and all(
                    posixpath.splitext(b)[0] in a and len(b) <= len(a) for a, b in steps
                )
                if path in self.unfinished and (tail := self._tails.get(path)):
                    was_temporary = any(self._tail(each, file.size) == tail for each in changed)
                is_marker = not (file.size or file.link or path in self.unfinished) or path.endswith((".lock", ".pid"))
                is_discarded = was_temporary or is_marker or path in self._permanent or path in self.logs
                (changes.discarded if is_discarded else changes.gone).add(path)
                self._saved_kinds.update(() if is_discarded else [names.kind_of(path)])
            for known in (self.logs, self._permanent, self._once_closed, self._held):
                known.discard(path)
            for table in (self.unfinished, self._tails, self._growths, self._unsettled):
                table.pop(path, None)

    def _without_temporaries(self, changed: Files, now: float) -> Files:
        for path in changed.keys() - self._permanent:
            if names.is_temporary(path):
                self.temporaries.setdefault(path, now)
        old = [path for path, since in self.temporaries.items() if now - since >= _PERMANENT_SECONDS]
        permanent = set(old) - open_for_writing(self._listing.folder, old)
        for path in permanent:
            del self.temporaries[path]
        self._permanent |= permanent
        found = {path: self._listing.files[names.top_of(path)][path] for path in permanent}
        return {**{path: file for path, file in changed.items() if path not in self.temporaries}, **found}

    def _change(self, path: str, file: File, is_open: bool) -> Change | None:
        """None for a log."""
        old, tail = self._known.get(path), self._tails.get(path)
        is_appended = bool(old and file.size > old.size and tail == self._tail(path, old.size))
        self._tails[path] = self._tail(path, file.size)
        is_major = names.is_major(path, file.size, self._ranks)
        is_same_size = bool(old and file.size == old.size)
        is_replaced = old and not is_appended and not (path in self.unfinished and is_same_size)
        if is_replaced:
            self._growths[path] = 0
            self._held.discard(path)
        self._growths[path] += is_appended
        is_reopened = is_appended and path not in self.unfinished and not is_major
        if is_reopened and (names.is_log(path) or file.size > names.SMALL_FILE_BYTES) and old and old.size:
            self.logs.add(path)
        elif path in self.logs and (is_replaced or (is_major and path not in self._held)):
            self.logs.discard(path)
            return Change.REWRITTEN if is_replaced else Change.NEW
        if path in self.logs:
            return None
        if not old:
            return Change.NEW
        was_open = path in self.unfinished or path in self._unsettled
        is_continued = is_appended and (was_open or is_major or not old.size)
        return Change.CONTINUED if is_continued or (path in self.unfinished and is_same_size) else Change.REWRITTEN

    def _tail(self, path: str, size: int) -> bytes:
        if not size:  # A link has none, and to open what it leads to could hang.
            return b""
        with contextlib.suppress(OSError), open(self._listing.folder / path, "rb") as file:
            file.seek(max(size - _TAIL_BYTES, 0))
            return file.read(min(size, _TAIL_BYTES))
        return b""

    def _follow_openings(self, changed: Files, opened: set[str], now: float, changes: Changes) -> None:
        last_write = max((each.at for each in changes.writes if each.path not in opened), default=0.0)
        changes.closed.update({path: file for path, file in self._unsettled.items() if path not in changed})
        self._unsettled = {}
        for path in {*changed, *self.unfinished}:
            file = self._known[path]
            if path in opened:
                since = self.unfinished.setdefault(path, now)
                if (now if names.is_log(path) else last_write) - since >= _OPEN_LOG_SECONDS:
                    self._held.add(path)
                is_long = path in self._held or self._growths[path] >= _OPEN_LOG_GROWTHS
                is_saved = path in self._once_closed or names.kind_of(path) in self._saved_kinds
                is_log = is_long and not is_saved and not names.is_major(path, file.size, self._ranks)
                if is_log and path not in self.logs:
                    self.logs.add(path)
                    changes.discarded.add(path)
                continue
            self.unfinished.pop(path, None)
            if path in self.logs:
                continue
            self._once_closed.add(path)
            if names.entry_of(path).is_checkpoint:
                self._saved_kinds.add(names.kind_of(path))
            if self._is_shared and file.size > names.SMALL_FILE_BYTES and not names.entry_of(path).is_checkpoint:
                self._unsettled[path] = file  # Another node may be writing it, which would waste a copy.
            else:
                changes.closed[path] = file
        changes.writes[:] = [each for each in changes.writes if each.path not in self.logs]
