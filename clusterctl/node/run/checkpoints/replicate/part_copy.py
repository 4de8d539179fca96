"""Copying one part to another node: its manifest, the numbers of the files that the receiver lacks, and those files."""

from __future__ import annotations

import contextlib
import os
import ssl
from pathlib import Path
from typing import Any, BinaryIO, Callable, Collection

from clusterctl.node import file_stream, messages, tls
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.checkpoints.disk import duplicate, folders_of, require_room, stamp
from clusterctl.node.run.checkpoints.listing import File, Files, file_at
from clusterctl.node.run.checkpoints.names import SMALL_FILE_BYTES
from clusterctl.node.run.checkpoints.parts import Manifest, checked_manifest, id_of
from clusterctl.node.run.checkpoints.store import Store

_DIAL_SECONDS = 5
SILENCE_SECONDS = 300
_WRITE_BUFFER_BYTES = 4096  # To name a size spares each file a system call.


def connect(address: tuple[str, int], context: ssl.SSLContext, silence_seconds: float = SILENCE_SECONDS) -> BinaryIO:
    return tls.stream_of(tls.connect(address, context, _DIAL_SECONDS, _DIAL_SECONDS), silence_seconds)


def request(
    address: tuple[str, int], context: ssl.SSLContext, message: object, seconds: float = SILENCE_SECONDS
) -> Any:
    with connect(address, context, seconds) as stream:
        messages.send(stream, message)
        return messages.receive(stream)


def send_part(
    stream: BinaryIO, store: Store, manifest: Manifest, throttle: Callable[[int], None] | None = None
) -> None:
    messages.send(stream, manifest)
    files, sources, logs = list(manifest["files"].items()), store.sources(manifest), set(manifest["logs"])
    for path, file in (files[number] for number in messages.receive(stream)["wanted"]):
        source, mtime = sources[path], None if path in logs else file.mtime
        try:
            file_stream.send(stream, source, path, file.size, mtime, manifest["checksums"].get(path), throttle)
        except file_stream.Damaged:
            store.drop(id_of(manifest["part"]))
            raise
    stream.flush()
    messages.receive(stream)


def receive_part(stream: BinaryIO, store: Store, purpose: str, kept_free: int = 0) -> Manifest:
    """Into the store. Room for `kept_free` more parts of its size must remain, since the job's own saves come first."""
    manifest = checked_manifest(messages.receive(stream))
    present = store.manifest(id_of(manifest["part"]))
    if present and not present["root"]:
        messages.send(stream, {"wanted": []})
        manifest = present
    else:
        staging = _gather(stream, store, manifest, manifest["files"], purpose, kept_free)
        manifest = {**manifest, "root": None, "unpinned": {}}
        store.admit(manifest, staging)
    messages.send(stream, {})
    return manifest


def receive_files(stream: BinaryIO, store: Store, purpose: str, paths: Collection[str]) -> Manifest:
    """Only some of a part's files. They stay staged, so that nobody takes them for the part."""
    manifest = checked_manifest(messages.receive(stream))
    staging = _gather(stream, store, manifest, paths, purpose, kept_free=0)
    messages.send(stream, {})
    return {**manifest, "root": str(staging), "unpinned": {}}


def _gather(
    stream: BinaryIO, store: Store, manifest: Manifest, paths: Collection[str], purpose: str, kept_free: int
) -> Path:
    """Files that an earlier try or an earlier version of the part brought are not sent again."""
    part, files = manifest["part"], manifest["files"]
    staging = store.staging(part, purpose)
    wanted = {path: file for path, file in files.items() if path in paths}
    lacking = _not_yet_staged(staging, wanted) if os.listdir(staging) else wanted
    # All folders come before any link, so that no path leads through one, even where names ignore case.
    for folder in folders_of(lacking):
        if (staging / folder).resolve() != staging.resolve() / folder:
            raise Refusal(f"a part may not have the path {folder!r}")
        (staging / folder).mkdir(parents=True, exist_ok=True)
    for known in (each for each in store.latest(part["attempt"], part["node_rank"]) if not each["root"]):
        for path, source in store.sources(known).items():
            if known["files"][path].is_same(lacking.get(path)):
                with contextlib.suppress(OSError):
                    duplicate(source, f"{staging}/{path}", files[path], may_link=True)
                    del lacking[path]
                    if path in known["checksums"]:
                        manifest["checksums"][path] = known["checksums"][path]
    require_room(store.path, sum(file.size for file in lacking.values()) * (1 + kept_free), f"a copy of {part['name']}")
    messages.send(stream, {"wanted": [at for at, path in enumerate(files) if path in lacking and not files[path].link]})
    for path, file in lacking.items():
        if file.link:
            os.symlink(file.link, f"{staging}/{path}")
        else:
            files[path], manifest["checksums"][path] = _receive_file(stream, f"{staging}/{path}", file)
    return staging


def _not_yet_staged(staging: Path, files: Files) -> Files:
    """Small files are synced only at the end, so those of an earlier try may not have outlived a power cut."""
    lacking = {}
    for path, file in files.items():
        if file.size <= SMALL_FILE_BYTES or not file.is_same(file_at(staging / path)):
            (staging / path).unlink(missing_ok=True)
            lacking[path] = file
    return lacking


def _receive_file(stream: BinaryIO, target: str, file: File) -> tuple[File, int]:
    """The file as this filesystem has it, whose times may be coarser, and its checksum."""
    with open(target, "xb", _WRITE_BUFFER_BYTES) as sink:
        checksum = file_stream.receive(stream, sink, target.rpartition("/")[2], file.size)
        sink.flush()
        if file.size > SMALL_FILE_BYTES:
            os.fsync(sink.fileno())  # Before it gets its time, which tells a later try that it is whole.
        file = File(file.size, file.mtime, file.mode | 0o400, "")
        stamp(sink.fileno(), file)
    return file_at(target) or file, checksum
