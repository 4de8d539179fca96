"""The `checksum` of get_url: a digest, or the URL of a list of them."""

from __future__ import annotations

import hashlib
import posixpath
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from clusterctl.node.files import digest_of
from clusterctl.node.modules.task import Failed, Task
from clusterctl.node.modules.transfers.http import Request, for_other_url, open_url
from clusterctl.node.modules.transfers.response import explaining_faults
from clusterctl.node.modules.transfers.urls import without_password

_BSD_LINE = re.compile(r"[\w/-]+ ?\((?P<name>.*)\) ?= (?P<digest>[0-9a-fA-F]+)")
_GNU_LINE = re.compile(r"(?P<digest>[0-9a-fA-F]+)(?:\s+\*?(?P<name>.*))?")


class Checksum(NamedTuple):
    algorithm: str
    digest: str

    def of(self, path: Path) -> str:
        return digest_of(path, self.algorithm)


def expected_checksum(task: Task, written: str, request: Request) -> Checksum:
    algorithm, colon, digest = (part.strip() for part in written.partition(":"))
    if not colon:
        raise Failed("'checksum' must be an algorithm and a digest or URL, such as sha256:9f86d0...")
    if algorithm not in hashlib.algorithms_available or algorithm.startswith("shake"):
        raise Failed(f"this node has no checksum algorithm '{algorithm}': use one such as sha256")
    if "://" in digest:
        with explaining_faults(request.url):
            for_listing = for_other_url(request, digest)
        with open_url(task, for_listing) as response:
            response.require_success()
            listing = response.content().decode(errors="replace")
        name = posixpath.basename(urlsplit(request.url).path)
        if not (found := listed_digest(listing, name)):
            raise Failed(f"{without_password(digest)} lists no checksum for '{name}'")
        digest = found
    digest = re.sub(r"\W", "", digest).lower()
    if not re.fullmatch("[0-9a-f]+", digest):
        raise Failed("the digest in 'checksum' must be hexadecimal")
    return Checksum(algorithm, digest)


def listed_digest(listing: str, name: str) -> str | None:
    lines = listing.strip().splitlines()
    for line in map(str.strip, lines):
        entry = _BSD_LINE.fullmatch(line) or _GNU_LINE.fullmatch(line)
        if entry and (entry["name"].lstrip("./") == name.lstrip(".") if entry["name"] else len(lines) == 1):
            return entry["digest"]
    return None
