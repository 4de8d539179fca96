"""Copying files between the first worker and the others, for a step's `share` and to collect outputs.

The sender lists its files, the receiver asks for some of them by number, and the sender streams those.
"""

from __future__ import annotations

import contextlib
import json
import os
import queue
import socket
import ssl
import tempfile
import time
from pathlib import Path
from typing import Any, BinaryIO, Callable, Mapping, NamedTuple, Sequence

from clusterctl.node import file_stream, messages, network, tls
from clusterctl.node.files import replace_with_link, replacing
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.trees import Found

_DIAL_SECONDS = 120
_HANDSHAKE_SECONDS = 600  # The first worker may have a thousand to answer.
_ITEMS_PER_MESSAGE = 10_000

Handler = Callable[[BinaryIO], None]


class Entry(NamedTuple):
    top: str  # Which of the paths that are copied.
    path: str  # Below it. Empty for that path itself.
    mode: int
    size: int
    mtime: int
    link: str


def entry_of(top: str, found: Found) -> Entry:
    return Entry(top, found.path, found.status.st_mode, found.status.st_size, found.status.st_mtime_ns, found.link)


def connect_workers(spec: Spec, port: int, on_first: Handler, on_other: Handler) -> None:
    """The first worker serves all the others at once. If one of them dies, the coordinator ends the wait.

    No silence is too long, since to list or compare large files can take any time.
    """
    is_first = spec["plan"]["node"] == spec["workers"][0]
    credentials = json.loads(os.environ["CLUSTERCTL_SHARING_KEY"])
    context = tls.context_for(credentials, Path(tempfile.gettempdir()), server=is_first)
    address = spec["master_address"], port
    if is_first:
        return _serve(address, context, len(spec["workers"]) - 1, on_first)
    try:
        with tls.stream_of(_dial(address, context), None) as stream:
            on_other(stream)
    except (ConnectionError, ssl.SSLEOFError):
        time.sleep(1)  # The first worker has the reason, and should be the first to fail.
        raise


def _serve(address: tuple[str, int], context: ssl.SSLContext, peers: int, handle: Handler) -> None:
    outcomes: queue.SimpleQueue[Exception | None] = queue.SimpleQueue()

    def serve_one(stream: BinaryIO) -> None:
        try:
            handle(stream)
            outcomes.put(None)
        except (ConnectionError, ssl.SSLError):
            outcomes.put(None)  # That node reports its own reason.
        except Exception as error:
            outcomes.put(error)

    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    host = address[0] if address[0] in network.interfaces_by_address() else ""
    listener = socket.create_server((host, address[1]), family=family, backlog=1024)
    with contextlib.closing(tls.Server(listener, context, serve_one)):
        for _ in range(peers):
            if error := outcomes.get():
                raise error


def _dial(address: tuple[str, int], context: ssl.SSLContext) -> ssl.SSLSocket:
    deadline = time.monotonic() + _DIAL_SECONDS
    while True:
        try:
            return tls.connect(address, context, _HANDSHAKE_SECONDS, _HANDSHAKE_SECONDS)
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def send_list(stream: BinaryIO, items: Sequence[Any]) -> None:
    """In pages, of which the last is empty: a data set can have more files than one message can list."""
    for start in range(0, len(items) + _ITEMS_PER_MESSAGE, _ITEMS_PER_MESSAGE):
        messages.send(stream, items[start : start + _ITEMS_PER_MESSAGE])


def receive_list(stream: BinaryIO) -> list[Any]:
    return [item for page in iter(lambda: messages.receive(stream), []) for item in page]


def send_files(stream: BinaryIO, files: Sequence[Found]) -> None:
    for found in (files[number] for number in receive_list(stream)):
        file_stream.send(stream, found.location, found.location, found.status.st_size, found.status.st_mtime_ns)
    stream.flush()
    messages.receive(stream)


def receive_files(stream: BinaryIO, entries: Sequence[Entry], wanted: Mapping[int, Path]) -> None:
    send_list(stream, list(wanted))
    for entry, path in ((entries[number], path) for number, path in wanted.items()):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, entry.mode & 0o777) as file:
            file_stream.receive(stream, file, str(path), entry.size)
        os.utime(path, ns=(entry.mtime, entry.mtime))
    messages.send(stream, "done")


def make_link(path: Path, entry: Entry) -> None:
    """On shared storage it is the very link that was listed, perhaps spelled otherwise."""
    if not path.is_symlink() or os.path.realpath(path) != os.path.realpath(path.parent / entry.link):
        path.parent.mkdir(parents=True, exist_ok=True)
        replace_with_link(path, entry.link)
