"""Sending files to one node, in bounded pieces."""

import asyncio
import secrets
from pathlib import Path

from clusterctl.errors import NodeError
from clusterctl.node import blobs
from clusterctl.session.agent import Agent
from clusterctl.transfer.snapshot import Snapshot

CHUNK_BYTES = 512 * 1024
_CHUNKS_IN_FLIGHT = 4


async def stage(agent: Agent, path: Path) -> str:
    """Send a file of any size. Returns its name among the node's incoming files."""
    name = secrets.token_hex(12)
    offset = 0
    while True:
        chunks = {at: _read(path, at) for at in range(offset, offset + _CHUNKS_IN_FLIGHT * CHUNK_BYTES, CHUNK_BYTES)}
        await asyncio.gather(
            *(agent.call(blobs.receive, name, at, data) for at, data in chunks.items() if data or not at)
        )
        if any(len(data) < CHUNK_BYTES for data in chunks.values()):
            return name
        offset += _CHUNKS_IN_FLIGHT * CHUNK_BYTES


async def send_missing(agent: Agent, snapshot: Snapshot) -> int:
    """Fill the node's cache with the snapshot's contents. Returns the bytes that had to travel."""
    missing = await agent.call(blobs.missing, list(snapshot.sources))
    batch: dict[str, bytes] = {}
    batch_size = 0
    for digest in missing:
        path, size = snapshot.sources[digest]
        if size >= CHUNK_BYTES:
            await agent.call(blobs.keep_incoming, await stage(agent, path), digest)
            continue
        batch[digest] = _read(path, 0)
        batch_size += size
        if batch_size >= CHUNK_BYTES * _CHUNKS_IN_FLIGHT:
            await agent.call(blobs.keep, batch)
            batch, batch_size = {}, 0
    if batch:
        await agent.call(blobs.keep, batch)
    return sum(snapshot.sources[digest][1] for digest in missing)


def _read(path: Path, offset: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(CHUNK_BYTES)
    except OSError as error:
        raise NodeError(f"cannot read {path} on this machine: {error.strerror}") from None
