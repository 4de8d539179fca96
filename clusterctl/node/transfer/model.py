"""What the two ends of a transfer tell each other."""

from __future__ import annotations

import hashlib
import json
import os
import re
import stat
import zlib
from typing import Tuple, TypedDict

BLOCK_BYTES = 2 * 1024 * 1024
KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}

# The verdict on a file at the destination. One that may differ is compared block by block.
UP_TO_DATE, ABSENT, MAY_DIFFER = range(3)

_SCRATCH = re.compile(r"\.clusterctl-[0-9a-f]{24}\.(partial|tmp|claim)")

# A file's path, an offset, a length, and the digest of those bytes.
Piece = Tuple[str, int, int, str]
# A problem and its fix.
Trouble = Tuple[str, str]


class Entry(TypedDict):
    """The top has the path "". A folder comes as "folder" before its contents, and as "end" after them.

    A file's stamp is its `stamp_of`, and a link's is the `identity_of` what it leads to.
    """

    path: str
    kind: str
    mode: int
    mtime: int
    size: int
    stamp: str
    link: str


def pack(entries: list[Entry]) -> bytes:
    """The listing goes to every node, and is most of a repeated push. Only the source needs a file's stamp."""
    lean = [{**entry, "stamp": ""} if entry["kind"] == "file" else entry for entry in entries]
    return zlib.compress(json.dumps(lean).encode())


def unpack(listing: bytes) -> list[Entry]:
    entries: list[Entry] = json.loads(zlib.decompress(listing))
    return entries


def stamp_of(status: os.stat_result) -> str:
    """It changes with any write, even one that puts the mtime back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def scratch_name(key: bytes, suffix: str) -> str:
    return f".clusterctl-{checksum(key)[:24]}.{suffix}"


def is_scratch(name: str) -> bool:
    return _SCRATCH.fullmatch(name) is not None
