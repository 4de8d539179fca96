"""Copying files between the first worker and the others, over the run's own TLS and with no controller."""

from __future__ import annotations

import json
import os
import socket
import ssl
import stat
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, BinaryIO, Callable, Mapping, NamedTuple, Sequence

from clusterctl.node import network
from clusterctl.node.files import is_same_time, replacing, temporary_beside
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.rpc import tls
from clusterctl.node.trees import Found

_BLOCK_BYTES = 1024 * 1024
_DIAL_SECONDS = 120
_GREETING_SECONDS = 600

Talk = Callable[[BinaryIO], None]


class Entry(NamedTuple):
    top: str  # Which of the paths that are copied.
    path: str  # Below it. Empty for that path itself.
    mode: int
    size: int
    mtime: int
    link: str


def entry_of(top: str, found: Found) -> Entry:
    return Entry(top, found.path, found.status.st_mode, found.status.st_size, found.status.st_mtime_ns, found.link)


def meet(spec: Spec, port: int, as_first: Talk, as_other: Talk) -> None:
    """The first worker talks to each of the others, all at once. To end that when one dies is the coordinator's job."""
    is_first = spec["plan"]["node"] == spec["workers"][0]
    credentials = json.loads(os.environ["CLUSTERCTL_SHARING_KEY"])
    context = tls.context_for(credentials, Path(tempfile.gettempdir()), server=is_first)
    address = spec["master_address"], port
    if is_first:
        _serve(address, context, len(spec["workers"]) - 1, as_first)
    else:
        try:
            _talk(context.wrap_socket(_dial(address)), as_other)
        except ConnectionError:
            time.sleep(1)  # The first worker has the reason, and should be the first to fail.
            raise


def _talk(link: ssl.SSLSocket, talk: Talk) -> None:
    link.settimeout(None)  # To list or compare large files can take any time.
    with link, link.makefile("rwb") as stream:
        talk(stream)  # type: ignore[arg-type]


def _serve(address: tuple[str, int], context: ssl.SSLContext, peers: int, talk: Talk) -> None:
    family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
    host = address[0] if address[0] in network.interfaces_by_address() else ""
    outcomes: list[Exception | None] = []

    def attend(raw: socket.socket) -> None:
        raw.settimeout(_GREETING_SECONDS)
        try:
            link = context.wrap_socket(raw, server_side=True)
        except OSError:
            return  # Not one of the run's nodes.
        try:
            _talk(link, talk)
            outcomes.append(None)
        except (ConnectionError, ssl.SSLError):
            outcomes.append(None)  # That node reports its own reason.
        except Exception as error:
            outcomes.append(error)

    with socket.create_server((host, address[1]), family=family, backlog=1024) as listener:
        listener.settimeout(0.05)
        while len(outcomes) < peers and not any(outcomes):
            try:
                threading.Thread(target=attend, args=(listener.accept()[0],), daemon=True).start()
            except socket.timeout:
                continue
    for error in filter(None, outcomes):
        raise error


def _dial(address: tuple[str, int]) -> socket.socket:
    deadline = time.monotonic() + _DIAL_SECONDS
    while True:
        try:
            return socket.create_connection(address, timeout=_GREETING_SECONDS)
        except ConnectionRefusedError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def say(stream: BinaryIO, message: Any) -> None:
    stream.write(json.dumps(message).encode() + b"\n")
    stream.flush()


def hear(stream: BinaryIO) -> Any:
    if not (line := stream.readline()).endswith(b"\n"):
        raise ConnectionError("Connection closed by peer")
    return json.loads(line)


def _copy(source: BinaryIO, target: BinaryIO, size: int) -> bool:
    while size and (block := source.read(min(size, _BLOCK_BYTES))):
        target.write(block)
        size -= len(block)
    return not size


def send(files: Sequence[Found], stream: BinaryIO) -> None:
    """Those that the other end asks for, by number."""
    for found in (files[number] for number in hear(stream)):
        with open(found.location, "rb") as file:
            is_whole, now = _copy(file, stream, found.status.st_size), os.fstat(file.fileno())
        if not is_whole or (now.st_size, now.st_mtime_ns) != (found.status.st_size, found.status.st_mtime_ns):
            raise Refusal(f"{found.location} changed while it was being copied")
        say(stream, "whole")
    hear(stream)


def receive(entries: Sequence[Entry], wanted: Mapping[int, Path], stream: BinaryIO) -> None:
    say(stream, list(wanted))
    for entry, path in ((entries[number], path) for number, path in wanted.items()):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, entry.mode & 0o777) as file:
            _copy(stream, file, entry.size)
            hear(stream)
        os.utime(path, ns=(entry.mtime, entry.mtime))
    say(stream, "done")


def has(path: Path, entry: Entry) -> bool:
    return path.is_file() and path.stat().st_size == entry.size and is_same_time(path.stat(), entry.mtime)


def make_link(path: Path, entry: Entry) -> None:
    """On shared storage it is the very link that was listed, perhaps spelled otherwise."""
    if not path.is_symlink() or os.path.realpath(path) != os.path.realpath(path.parent / entry.link):
        path.parent.mkdir(parents=True, exist_ok=True)
        os.symlink(entry.link, temporary := temporary_beside(path))
        os.replace(temporary, path)


def make_folder(path: Path, entry: Entry) -> None:
    if path.is_symlink() and not path.exists():
        path.unlink()
    path.mkdir(stat.S_IMODE(entry.mode) | stat.S_IRWXU, parents=True, exist_ok=True)
