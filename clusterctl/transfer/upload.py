"""Sending a file to one node, in bounded pieces."""

import asyncio
import secrets
from pathlib import Path

from clusterctl.errors import NodeError
from clusterctl.node import blobs
from clusterctl.session.agent import Agent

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


def _read(path: Path, offset: int) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(CHUNK_BYTES)
    except OSError as error:
        raise NodeError(f"cannot read {path} on this machine: {error.strerror}") from None
