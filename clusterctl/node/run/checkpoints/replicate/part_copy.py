"""Copying one part to another node: its manifest, the numbers of the files that the receiver lacks, and those files."""

from __future__ import annotations

import contextlib
import os
import ssl
from typing import Any, BinaryIO, Callable

from clusterctl.node import file_stream, messages, tls
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.checkpoints.listing import file_at
from clusterctl.node.run.checkpoints.parts import Manifest, checked_manifest, id_of
from clusterctl.node.run.checkpoints.store import Store, duplicate, require_room

_DIAL_SECONDS = 5
SILENCE_SECONDS = 300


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
    files = list(manifest["files"].items())
    for path, file in (files[number] for number in messages.receive(stream)["wanted"]):
        source, mtime = store.source_of(manifest, path), None if path in manifest["logs"] else file.mtime
        try:
            file_stream.send(stream, source, path, file.size, mtime, manifest["checksums"].get(path), throttle)
        except file_stream.Damaged:
            store.drop(id_of(manifest["part"]))
            raise
    stream.flush()
    messages.receive(stream)


def receive_part(stream: BinaryIO, store: Store, purpose: str, kept_free: int = 0) -> None:
    """Files that an earlier try or an earlier version of the part brought are not sent again.

    Room for `kept_free` more parts of its size must remain, since the job's own saves come first.
    """
    manifest = checked_manifest(messages.receive(stream))
    part, files = manifest["part"], manifest["files"]
    staging = store.staging(part, purpose)
    for known in (each for each in store.latest(part["attempt"], part["node_rank"]) if not each["root"]):
        for path, file in files.items():
            if file.is_same(known["files"].get(path)) and not os.path.lexists(staging / path):
                with contextlib.suppress(OSError):
                    duplicate(store.source_of(known, path), staging / path, file, may_link=True)
                    manifest["checksums"].update({p: sum_ for p, sum_ in known["checksums"].items() if p == path})
    lacking = {path: file for path, file in files.items() if not file.is_same(file_at(staging / path))}
    require_room(store.path, sum(file.size for file in lacking.values()) * (1 + kept_free), f"a copy of {part['name']}")
    messages.send(stream, {"wanted": [at for at, path in enumerate(files) if path in lacking and not files[path].link]})
    for path, file in lacking.items():
        target = staging / path
        if target.parent.resolve() != (staging.resolve() / path).parent:
            raise Refusal(f"a part may not have the path {path!r}")
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        if file.link:
            os.symlink(file.link, target)
            continue
        with open(target, "xb") as sink:
            manifest["checksums"][path] = file_stream.receive(stream, sink, target.name, file.size)
            sink.flush()
            os.fsync(sink.fileno())
        os.chmod(target, file.mode | 0o400)
        os.utime(target, ns=(file.mtime, file.mtime))  # Last, since the time tells a later try that it is whole.
        files[path] = file_at(target) or file  # This filesystem's times may be coarser.
    store.admit({**manifest, "root": None, "unpinned": {}}, staging)
    messages.send(stream, {})
