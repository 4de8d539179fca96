"""Finds a vendor's entries among apt's sources, and comments them out or in again. It runs on the node."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MARK = b"# Set aside by clusterctl: "


class Entry(NamedTuple):
    lines: list[int]
    addresses: list[str]  # None at all, if apt cannot read it.


def one_line_entries(lines: list[str]) -> Iterator[Entry]:
    for number, line in enumerate(lines):
        words = re.sub(r"\[.*?\]", " ", line.partition("#")[0]).split()
        if words:
            is_source = len(words) > 2 and words[0] in ("deb", "deb-src")
            yield Entry([number], [f"{words[1]}/{words[2]}"] if is_source else [])


def stanza_entries(lines: list[str]) -> Iterator[Entry]:
    numbers: list[int] = []
    fields: dict[str, list[str]] = {}
    name = ""
    for number, line in enumerate([*lines, ""]):
        if line.strip() and not line.startswith("#"):
            numbers.append(number)
            if not line[0].isspace():
                name, _, line = line.partition(":")
            fields.setdefault(name.lower(), []).extend(line.split())
        elif numbers and not line.strip():
            if "".join(fields.get("enabled", [])).lower() not in ("no", "false", "off", "0"):
                suites = fields.get("suites", [])
                yield Entry(numbers, [f"{uri}/{suite}" for uri in fields.get("uris", []) for suite in suites])
            numbers, fields = [], {}


def place_of(address: str, architecture: str) -> str:
    """apt takes two addresses for one repository whatever their scheme."""
    parts = address.partition(":")[2].replace("$(ARCH)", architecture).split("/")
    return "/".join(part for part in parts if part not in ("", "."))


def find(url: str, pattern: str, ours: str) -> dict[str, object]:
    architecture = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    wanted = place_of(url, architecture)
    theirs: dict[str, list[int]] = {}
    is_listed = False
    for path in (Path("/etc/apt/sources.list"), *sorted(Path("/etc/apt/sources.list.d").glob("*"))):
        read = {".list": one_line_entries, ".sources": stanza_entries}.get(path.suffix)
        if not read or str(path) == ours or not path.is_file():
            continue
        for entry in read([line.decode(errors="replace") for line in path.read_bytes().splitlines()]):
            places = [place_of(address, architecture) for address in entry.addresses]
            is_listed |= wanted in places
            # A download that failed leaves an error page under the list's name.
            if all(place == wanted or re.search(pattern, place) for place in places or [path.name]):
                theirs.setdefault(str(path), []).extend(entry.lines)
    return {"is_listed": is_listed, "theirs": theirs}


def mark(theirs: dict[str, list[int]], aside: bool) -> None:
    for name, numbers in theirs.items():
        path = Path(name).resolve()
        lines = path.read_bytes().splitlines(keepends=True)
        for number in numbers:
            bare = lines[number][len(MARK) :] if lines[number].startswith(MARK) else lines[number]
            lines[number] = MARK + bare if aside else bare
        before = path.stat()
        draft = path.with_name(f".{path.name}.clusterctl")
        draft.touch(mode=0o600)
        draft.write_bytes(b"".join(lines))
        os.chown(draft, before.st_uid, before.st_gid)
        draft.chmod(before.st_mode)
        draft.replace(path)


if __name__ == "__main__":
    request = json.loads(os.environ["REQUEST"])
    print(json.dumps(find(**request) if sys.argv[1] == "find" else mark(request, aside=sys.argv[1] == "set-aside")))
