"""Bringing another node's copy of a log up to date."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import Any, Callable, Dict

from clusterctl.node.files import identity_of
from clusterctl.node.run.logs.copy_store import RECORD_FILES
from clusterctl.node.run.logs.logfile import numbers_in

PIECE_BYTES = 128 * 1024
# So that a holder which has died, or is short of space, is noticed while the log is quiet.
LISTING_SECONDS = 10.0

# Sends a request and its bytes to the holder, and gives the answer.
Ask = Callable[[Dict[str, Any], bytes], Dict[str, Any]]


class CopySender:
    """For one log and one connection. `record` is the node's own, or a copy that it passes on."""

    def __init__(self, record: Path, name: str, ask: Ask, is_original: bool) -> None:
        self._record, self._name, self._ask, self._is_original = record, name, ask, is_original
        self._held: dict[str, int] = {}
        self._sent: dict[str, tuple[int, int]] = {}  # What was held after the last sending, and of which size.
        self._listed: set[str] = set()
        self._listing_due = 0.0
        self._versions: dict[str, str] = {}

    def send_news(self) -> None:
        files = self._list()
        if files.keys() != self._listed or time.monotonic() >= self._listing_due:
            self._held = self._ask({"copy": self._name, "files": files}, b"")["sizes"]
            self._listed, self._listing_due = set(files), time.monotonic() + LISTING_SECONDS
        if not self._is_original and _end_of(self._held) > _end_of(files):
            return
        # Oldest first: readers take a file that has a successor to be whole.
        for name in sorted(files, key=lambda name: numbers_in([name])):
            if (held := self._held.get(name, -1)) < files[name] and self._sent.get(name) != (held, files[name]):
                self._send_lines(name, files[name])
        for name in RECORD_FILES:
            self._send_whole(name)

    def _list(self) -> dict[str, int]:
        """The names come before the sizes, so that a file with a successor has its final size."""
        logs, files = os.path.join(self._record, "logs"), {}
        for name in os.listdir(logs):
            if name.endswith(".log"):
                with contextlib.suppress(FileNotFoundError):
                    files[name] = os.stat(os.path.join(logs, name)).st_size
        return files

    def _send_lines(self, name: str, size: int) -> None:
        """Whole lines only. The rest is being written, or was torn by a power cut."""
        offset = self._held.get(name, 0)
        with contextlib.suppress(FileNotFoundError), open(self._record / "logs" / name, "rb") as file:
            file.seek(offset)
            while True:
                data = file.read(min(size - offset, PIECE_BYTES))
                if data and not data.endswith(b"\n"):
                    data += file.readline()
                lines = data[: data.rfind(b"\n") + 1]
                self._ask({"copy": self._name, "name": name, "offset": offset}, lines)
                offset += len(lines)
                if offset >= size or not lines or len(lines) < len(data):
                    break
            self._held[name], self._sent[name] = offset, (offset, size)

    def _send_whole(self, name: str) -> None:
        path = os.path.join(self._record, name)
        with contextlib.suppress(FileNotFoundError):
            if (version := identity_of(os.stat(path))) != self._versions.get(name):
                self._ask({"copy": self._name, "name": name}, Path(path).read_bytes())
                self._versions[name] = version


def _end_of(files: dict[str, int]) -> tuple[int, int]:
    return max(((number, size) for name, size in files.items() for number in numbers_in([name])), default=(0, 0))
