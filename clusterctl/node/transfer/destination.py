"""The receiving end of one transfer. It knows one page of the source's listing at a time."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import threading
import unicodedata
from typing import Callable, Iterator, TypedDict

from clusterctl.node.refusal import Refusal, describe_os_error
from clusterctl.node.transfer import partials, placement
from clusterctl.node.transfer.assembly import Assembly
from clusterctl.node.transfer.model import ABSENT, BLOCK_BYTES, MAY_DIFFER, UP_TO_DATE, Entry, Piece, Trouble, checksum
from clusterctl.node.transfer.tree import Tree, open_regular, status_in

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# These hold for one folder or file, and the next may be writable.
DENIED = (errno.EACCES, errno.EPERM, errno.EROFS)
DENIED_FIX = "Choose a place that you may write to. On nodes, 'push --become' writes as root."


@contextlib.contextmanager
def explaining_errors(path: str = "") -> Iterator[None]:
    """`path` is named in place of a scratch file."""
    try:
        yield
    except OSError as error:
        if path:
            error.filename, error.filename2 = path, None
        if error.errno in DENIED:
            raise Refusal(describe_os_error(error), DENIED_FIX) from None
        if error.errno not in NO_ROOM:
            raise
        raise Refusal(describe_os_error(error), "No file was damaged. Make room, and run the command again.") from None


class Outcome(TypedDict):
    changed: list[str]
    troubles: list[Trouble]


class Destination:
    def __init__(self, tree: Tree, by_checksum: bool, is_dry: bool) -> None:
        self.tree = tree
        self._by_checksum = by_checksum
        self._is_dry = is_dry
        self._lock = threading.Lock()
        self._is_closed = False
        self._files: dict[str, Entry] = {}
        self._whole: set[str] = set()
        self._denied: set[str] = set()
        self._assemblies: dict[str, Assembly] = {}
        self._ends: list[Entry] = []
        self._outcome: Outcome = {"changed": [], "troubles": []}
        self._blocked: str | None = None
        self._top_mode: int | None = None
        self.ignores_case = False
        self._spellings: dict[str, str] = {}  # On such a disk, the first path of each that it cannot tell apart.

    def make_top(self, mode: int) -> int | None:
        """Ahead of the listing, and writable. Gives the mode to put back, if that took another."""
        with self.tree.parent("", create=True) as (folder, name):
            try:
                os.mkdir(name, 0o700, dir_fd=folder)
            except FileExistsError:
                mode = os.lstat(name, dir_fd=folder).st_mode
            else:
                placement.set_folder(folder, name, mode | stat.S_IRWXU, None)
                self._outcome["changed"].append("/")
            return mode if placement.make_writable(folder, name, mode) else None

    def compare(self, entries: list[Entry]) -> bytes:
        """Starts a page, and makes its folders and links. Gives a verdict for each entry."""
        self._files, self._whole, self._denied = {}, set(), set()
        verdicts = bytearray()
        for entry in entries:
            with explaining_errors(self.tree.shown(entry["path"])):
                verdicts.append(self._compare_entry(entry))
        return bytes(verdicts)

    def _compare_entry(self, entry: Entry) -> int:
        path, kind = entry["path"], entry["kind"]
        if self._blocked is not None and (not self._blocked or f"{path}/".startswith(f"{self._blocked}/")):
            return UP_TO_DATE
        if kind == "end":
            self._ends.append(entry)
            return UP_TO_DATE
        try:
            with self.tree.parent(path, create=not path and not self._is_dry) as (folder, name):
                return self._place(folder, name, entry)
        except OSError as error:
            if error.errno in DENIED:
                self._blocked = path
                self._deny(path, error)
                return UP_TO_DATE
            if not (self._is_dry and isinstance(error, FileNotFoundError)):
                raise
            self._note_change(entry)
            return ABSENT if kind == "file" else UP_TO_DATE

    def _place(self, folder: int, name: str, entry: Entry) -> int:
        path, kind = entry["path"], entry["kind"]
        found = status_in(folder, name)
        if obstacle := self._case_clash(path) or placement.obstacle(folder, name, entry, found):
            self._blocked = path
            problem = f"{self.tree.shown(path)} is {obstacle}"
            self._outcome["troubles"].append((problem, "It was left as it is. Move it away, or use --exclude."))
        elif kind == "file":
            return self._compare_file(folder, name, entry, found)
        elif kind == "folder":
            if found and not path:
                # It may be /etc, or a home folder that sshd would refuse with another mode.
                self._top_mode = stat.S_IMODE(found.st_mode)
            elif not found or found.st_mode & 0o777 != entry["mode"] & 0o777:
                self._note_change(entry)
            if not self._is_dry:
                placement.make_folder(folder, name, entry, found)
        elif not placement.has_link(folder, name, entry, found):
            self._note_change(entry)
            if not self._is_dry:
                placement.make_link(folder, name, entry)
        return UP_TO_DATE

    def _case_clash(self, path: str) -> str | None:
        if not self.ignores_case:
            return None
        first = self._spellings.setdefault(unicodedata.normalize("NFC", path).casefold(), path)
        return None if first == path else f"the same name as {first}, on a disk that ignores case"

    def _compare_file(self, folder: int, name: str, entry: Entry, found: os.stat_result | None) -> int:
        self._files[entry["path"]] = entry
        verdict = placement.compare_file(folder, name, entry, found)
        if verdict == UP_TO_DATE and self._by_checksum:
            return MAY_DIFFER
        if verdict == UP_TO_DATE:
            self._whole.add(entry["path"])
            if entry["size"] > BLOCK_BYTES and not self._is_dry:
                partials.drop_unused(folder, name)
        elif verdict == ABSENT and self._is_dry:
            self._note_change(entry)
        elif verdict == ABSENT:
            placement.require_writable(folder)
        return verdict

    def _deny(self, path: str, error: OSError) -> None:
        with self._lock:
            if path not in self._denied:
                self._denied.add(path)
                self._outcome["troubles"].append((f"{self.tree.shown(path)}: {error.strerror}", DENIED_FIX))

    def _note_change(self, entry: Entry) -> None:
        self._outcome["changed"].append(entry["path"] + "/" * (entry["kind"] == "folder"))

    def _assemble(self, path: str, step: Callable[..., bool | None], *arguments: object) -> bool:
        """Calls a method of the file's assembly, unless the file has proved to be one that we may not write."""
        if path in self._denied:
            return False
        with explaining_errors(self.tree.shown(path)):
            try:
                with self._lock:
                    if self._is_closed:
                        raise Refusal("the transfer has ended")
                    if path not in self._assemblies:
                        self._assemblies[path] = Assembly(self.tree, self._files[path], self._is_dry)
                    assembly = self._assemblies[path]
                return bool(step(assembly, *arguments))
            except OSError as error:
                if error.errno in DENIED:
                    self._deny(path, error)
                    return False
                # What half arrived must not be what keeps the disk full.
                self.close(resumable=error.errno not in NO_ROOM)
                raise

    def reuse(self, pieces: list[Piece]) -> list[bool]:
        """Which of them need not travel."""
        answers = []
        for path, offset, length, digest in pieces:
            answers.append(self._assemble(path, Assembly.reuse, offset, length, digest) or path in self._denied)
            if self._files[path]["size"] <= BLOCK_BYTES:
                self.finish(path) if answers[-1] or self._is_dry else self.abandon(path)
        return answers

    def write(self, pieces: list[Piece], contents: list[bytes]) -> bool:
        """False, with nothing written, if a checksum is wrong."""
        if [(len(data), checksum(data)) for data in contents] != [(length, digest) for *_, length, digest in pieces]:
            return False
        for (path, offset, _, _), data in zip(pieces, contents):
            self._assemble(path, Assembly.write, offset, data)
            if self._files[path]["size"] <= BLOCK_BYTES:
                self.finish(path)
        return True

    def finish(self, path: str) -> None:
        if self._assemble(path, Assembly.finish):
            self._note_change(self._files[path])
        if path not in self._denied:
            self._whole.add(path)
        self.abandon(path)

    def abandon(self, path: str) -> None:
        if assembly := self._assemblies.pop(path, None):
            assembly.close(resumable=False)

    def read(self, path: str, offset: int, length: int) -> bytes:
        """For a peer. Empty for whatever is not this transfer's content."""
        if assembly := self._assemblies.get(path):
            return assembly.read(offset, length)
        if path not in self._whole or self._is_closed:
            return b""
        with self.tree.parent(path) as (folder, name):
            if (file := open_regular(folder, name)) is None:
                return b""
            try:
                return os.pread(file, length, offset)
            finally:
                os.close(file)

    def end_page(self) -> Outcome:
        """Ends a page. A folder gets its mode and time only now, when nothing more is written in it."""
        for entry in [] if self._is_dry else self._ends:
            mode = entry["mode"] if entry["path"] or self._top_mode is None else self._top_mode
            with self.tree.parent(entry["path"]) as (folder, name):
                placement.set_folder(folder, name, mode, entry["mtime"])
        outcome, self._ends, self._outcome = self._outcome, [], {"changed": [], "troubles": []}
        return outcome

    def close(self, resumable: bool = True) -> None:
        with self._lock:
            self._is_closed = True
            for assembly in list(self._assemblies.values()):
                assembly.close(resumable)
