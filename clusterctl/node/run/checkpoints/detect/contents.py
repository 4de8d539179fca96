"""What a restore would bring back: the whole folder, except checkpoints that a later one replaced. No I/O."""

from __future__ import annotations

from clusterctl.node.run.checkpoints import names
from clusterctl.node.run.checkpoints.listing import File, Files
from clusterctl.node.run.checkpoints.names import Entry, Numbers


class Contents:
    def __init__(self, ranks: int) -> None:
        self.files: Files = {}
        self.reused: set[str] = set()  # Entries, or kinds of them, whose numbers count no saves: the job rewrites them.
        self._ranks = ranks
        self._members: dict[str, dict[Numbers, set[str]]] = {}  # Paths, by the kind and numbers of their entry.
        self._counted: set[int] = set()

    def entry_of(self, path: str) -> Entry:
        entry = names.entry_of(path, self._ranks)
        is_reused = entry.kind in self.reused or entry.path in self.reused
        return entry._replace(numbers=(), is_checkpoint=False) if is_reused else entry

    def reuse(self, name: str, kind: str) -> None:
        self.reused.add(name)
        self._members.pop(kind, None)

    def is_major(self, path: str, file: File) -> bool:
        return names.is_major(path, file.size, self._ranks)

    def has(self, entry: Entry) -> bool:
        return entry.numbers in self._members.get(entry.kind, ())

    def add(self, path: str, file: File) -> None:
        self.files[path] = file
        if not (entry := self.entry_of(path)).numbers:
            return
        if entry.is_checkpoint and self.is_major(path, file):
            self._counted.add(entry.numbers[-1])
        members = self._members.setdefault(entry.kind, {})
        if entry.numbers not in members:
            for numbers in [numbers for numbers, paths in members.items() if self._is_replaceable(paths)]:
                for each in members.pop(numbers):
                    del self.files[each]
        members.setdefault(entry.numbers, set()).add(path)

    def _is_replaceable(self, paths: set[str]) -> bool:
        """A checkpoint, or what has the number of one, as optim_3.pt has beside model_3.pt."""
        is_counted = self.entry_of(next(iter(paths))).numbers[-1] in self._counted
        return is_counted and not all(map(names.is_byproduct, paths))

    def remove(self, path: str) -> None:
        entry = names.entry_of(path, self._ranks)
        members = self._members.get(entry.kind, {})
        if self.files.pop(path, None) and entry.numbers in members:
            members[entry.numbers].discard(path)
            if not members[entry.numbers]:
                del members[entry.numbers]
