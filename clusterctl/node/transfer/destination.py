"""The receiving end of one transfer. It knows one page of the source's listing at a time."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import threading
from typing import Iterator, TypedDict

from clusterctl.node.refusal import Refusal, describe_os_error
from clusterctl.node.transfer import placing
from clusterctl.node.transfer.assembly import Assembly
from clusterctl.node.transfer.model import ABSENT, BLOCK_BYTES, DOUBTFUL, SETTLED, Entry, Piece, Trouble, checksum
from clusterctl.node.transfer.tree import Tree, open_regular, status_in

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Outcome(TypedDict):
    changed: list[str]
    troubles: list[Trouble]


@contextlib.contextmanager
def explaining_errors() -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        fix = "Choose a place that you may write to. On nodes, 'push --become' writes as root."
        raise Refusal(describe_os_error(error), fix) from None
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise Refusal(describe_os_error(error), "No file was damaged. Make room, and run the command again.") from None


class Destination:
    def __init__(self, tree: Tree, by_checksum: bool, is_dry: bool) -> None:
        self.tree = tree
        self._by_checksum = by_checksum
        self._is_dry = is_dry
        self._lock = threading.Lock()
        self._is_closed = False
        self._files: dict[str, Entry] = {}
        self._whole: set[str] = set()
        self._assemblies: dict[str, Assembly] = {}
        self._ends: list[Entry] = []
        self._outcome: Outcome = {"changed": [], "troubles": []}
        self._blocked: str | None = None
        self._top_mode: int | None = None

    def make_top(self, mode: int) -> None:
        """Ahead of the listing."""
        with contextlib.suppress(FileExistsError), self.tree.parent("", create=True) as (folder, name):
            os.mkdir(name, 0o700, dir_fd=folder)
            placing.set_folder(folder, name, mode, None)
            self._outcome["changed"].append("/")

    def compare(self, entries: list[Entry]) -> bytes:
        """Starts a page, and makes its folders and links. Gives a verdict for each entry."""
        self._files, self._whole = {}, set()
        verdicts = bytearray()
        for entry in entries:
            with explaining_errors(), self.tree.naming_errors(entry["path"]):
                verdicts.append(self._meet(entry))
        return bytes(verdicts)

    def _meet(self, entry: Entry) -> int:
        path, kind = entry["path"], entry["kind"]
        if self._blocked is not None and (not self._blocked or f"{path}/".startswith(f"{self._blocked}/")):
            return SETTLED
        if kind == "end":
            self._ends.append(entry)
            return SETTLED
        try:
            with self.tree.parent(path, create=not path and not self._is_dry) as (folder, name):
                return self._place(folder, name, entry)
        except FileNotFoundError:
            if not self._is_dry:
                raise
            self._note_change(entry)
            return ABSENT if kind == "file" else SETTLED

    def _place(self, folder: int, name: str, entry: Entry) -> int:
        path, kind = entry["path"], entry["kind"]
        found = status_in(folder, name)
        if obstacle := placing.obstacle(entry, found):
            self._blocked = path
            problem = f"{self.tree.shown(path)} is a {obstacle}, where the source has a {kind}"
            self._outcome["troubles"].append((problem, "It was left as it is. Move it away, or use --exclude."))
        elif kind == "file":
            return self._judge(folder, name, entry, found)
        elif kind == "folder":
            if found and not path:
                # It may be /etc, or a home folder that sshd would refuse with another mode.
                self._top_mode = stat.S_IMODE(found.st_mode)
            elif not found or found.st_mode & 0o777 != entry["mode"] & 0o777:
                self._note_change(entry)
            if not self._is_dry:
                placing.make_folder(folder, name, entry, found)
        elif not placing.has_link(folder, name, entry, found):
            self._note_change(entry)
            if not self._is_dry:
                placing.make_link(folder, name, entry)
        return SETTLED

    def _judge(self, folder: int, name: str, entry: Entry, found: os.stat_result | None) -> int:
        self._files[entry["path"]] = entry
        verdict = placing.judge_file(folder, name, entry, found)
        if verdict == SETTLED and self._by_checksum:
            return DOUBTFUL
        if verdict == SETTLED:
            self._whole.add(entry["path"])
            if entry["size"] > BLOCK_BYTES and not self._is_dry:
                placing.drop_partial(folder, name)
        elif verdict == ABSENT and self._is_dry:
            self._note_change(entry)
        return verdict

    def _note_change(self, entry: Entry) -> None:
        self._outcome["changed"].append(entry["path"] + "/" * (entry["kind"] == "folder"))

    @contextlib.contextmanager
    def _assembling(self, path: str) -> Iterator[Assembly]:
        with explaining_errors(), self.tree.naming_errors(path):
            with self._lock:
                if self._is_closed:
                    raise Refusal("the transfer has ended")
                if path not in self._assemblies:
                    self._assemblies[path] = Assembly(self.tree, self._files[path], self._is_dry)
                assembly = self._assemblies[path]
            try:
                yield assembly
            except OSError as error:
                # What half arrived must not be what keeps the disk full.
                self.close(resumable=error.errno not in _NO_ROOM)
                raise

    def reuse(self, pieces: list[Piece]) -> list[bool]:
        """Which of them need not travel."""
        answers = []
        for path, offset, length, digest in pieces:
            with self._assembling(path) as assembly:
                answers.append(assembly.reuse(offset, length, digest))
            if self._files[path]["size"] <= BLOCK_BYTES:
                self.finish(path) if answers[-1] or self._is_dry else self.abandon(path)
        return answers

    def write(self, pieces: list[Piece], contents: list[bytes]) -> bool:
        """False, with nothing written, if a checksum is wrong."""
        if [(len(data), checksum(data)) for data in contents] != [(length, digest) for *_, length, digest in pieces]:
            return False
        for (path, offset, _, _), data in zip(pieces, contents):
            with self._assembling(path) as assembly:
                assembly.write(offset, data)
            if self._files[path]["size"] <= BLOCK_BYTES:
                self.finish(path)
        return True

    def finish(self, path: str) -> None:
        with self._assembling(path) as assembly:
            if assembly.finish():
                self._note_change(self._files[path])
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

    def settle(self) -> Outcome:
        """Ends a page. A folder gets its mode and time only now, when nothing more is written in it."""
        for entry in [] if self._is_dry else self._ends:
            mode = entry["mode"] if entry["path"] or self._top_mode is None else self._top_mode
            with self.tree.parent(entry["path"]) as (folder, name):
                placing.set_folder(folder, name, mode, entry["mtime"])
        outcome, self._ends, self._outcome = self._outcome, [], {"changed": [], "troubles": []}
        return outcome

    def close(self, resumable: bool = True) -> None:
        with self._lock:
            self._is_closed = True
            for assembly in list(self._assemblies.values()):
                assembly.close(resumable)
