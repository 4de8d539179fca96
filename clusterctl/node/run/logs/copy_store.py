"""The copies of other nodes' logs that a supervisor keeps. Each is laid out as a record, so it is read like one."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import threading
from pathlib import Path
from typing import Any, BinaryIO

from clusterctl.node import messages
from clusterctl.node.files import create_new, staging_for
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.logs.log_index import COPY_NAME, copies_folder, rotated_in, sizes_in
from clusterctl.node.run.logs.logfile import numbers_in
from clusterctl.node.run.record.folder import RunFolder

# What the report and the curves need beside the log. These are sent whole when they change.
RECORD_FILES = ("spec.json", "events.jsonl", "progress.json", "samples.json")
# Copies leave this much of the disk to the run, or a tenth of a small one.
RESERVED_BYTES = 2 * 1024**3

_LOG_NAME = re.compile(r"\w[\w.-]*\.log")


class CopyStore:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._writing = threading.Lock()  # A sender's new connection may overtake its old one.
        self._senders: set[BinaryIO] = set()

    @property
    def is_receiving(self) -> bool:
        return bool(self._senders)

    def serve(self, _: Any, stream: BinaryIO) -> None:
        listings: dict[Path, dict[str, int]] = {}
        self._senders.add(stream)
        try:
            while True:
                request = messages.receive(stream, messages.MAX_HEARTBEAT_BYTES)
                if len(data := stream.read(request["size"])) < request["size"]:
                    return
                messages.send(stream, self.answer(request, data, listings))
        finally:
            self._senders.discard(stream)

    def answer(self, request: dict[str, Any], data: bytes, listings: dict[Path, dict[str, int]]) -> dict[str, Any]:
        """`listings` has the files that this sender last said it has, by copy."""
        name = request.get("name")
        if not COPY_NAME.fullmatch(request["copy"]) or not (name in (None, *RECORD_FILES) or _LOG_NAME.fullmatch(name)):
            raise Refusal("that is not the name of a log")
        copy = copies_folder(self._folder) / request["copy"]
        with self._writing:
            try:
                if name is None:
                    return self._take_listing(copy, request["files"], listings)
                self._require_room(len(data))
                if name in RECORD_FILES:
                    _replace(copy / name, data)
                else:
                    _write_at(copy / "logs" / name, request["offset"], data)
                return {}
            except OSError as error:
                _give_way(copy, listings.get(copy, {}))
                return {"refusal": str(error)}

    def _take_listing(self, copy: Path, files: dict[str, int], listings: dict[Path, dict[str, int]]) -> dict[str, Any]:
        """Drops what the sender has rotated away, and keeps what it has lost."""
        listings[copy] = files
        for folder in (copy.parent, copy, copy / "logs"):
            folder.mkdir(mode=0o700, exist_ok=True)
        sizes, rotated = sizes_in(copy / "logs"), rotated_in(files)
        # A listing that ends before the copy does may be that of an older copy, and cannot say what is obsolete.
        if max(numbers_in(files), default=0) >= max(numbers_in(sizes), default=0):
            for name in sizes.keys() - files.keys():
                if all(number in rotated for number in numbers_in([name])):
                    (copy / "logs" / name).unlink()
                    del sizes[name]
        self._require_room(sum(max(size - sizes.get(name, 0), 0) for name, size in files.items()))
        return {"sizes": sizes}

    def _require_room(self, size: int) -> None:
        disk = shutil.disk_usage(self._folder.path)
        if disk.free - size < min(RESERVED_BYTES, disk.total // 10):
            raise OSError("its disk is nearly full")


def _write_at(path: Path, offset: int, data: bytes) -> None:
    """A log's bytes never change, so a piece may come twice. It also covers whatever a power cut left there."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        if offset > file.seek(0, os.SEEK_END):
            raise OSError("the copy is shorter than its sender thinks")
        file.seek(offset)
        file.write(data)


def _replace(path: Path, data: bytes) -> None:
    """Not synced, since the log would wait behind it. A sender sends these anew with each connection."""
    with staging_for(path) as temporary:
        with create_new(temporary) as file:
            file.write(data)
        os.replace(temporary, path)


def _give_way(copy: Path, files: dict[str, int]) -> None:
    """Frees the space of all that the sender still has, and can take to another node."""
    with contextlib.suppress(OSError):
        for name, size in sizes_in(copy / "logs").items():
            if size <= files.get(name, -1):
                (copy / "logs" / name).unlink()
