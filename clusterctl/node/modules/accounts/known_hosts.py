from __future__ import annotations

import base64
import hmac
import os
import re
from typing import Literal, NamedTuple

from clusterctl.node.modules.file_writer import read_lines, write_file
from clusterctl.node.modules.files.description import summary_of
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_ENTRY = re.compile(r"\s*(?:(@\S+)\s+)?([^#@\s]\S*)\s+([\w.@-]+)\s+([A-Za-z0-9+/=]+)(?:\s.*)?")
_HASHED = "|1|"


class Entry(NamedTuple):
    marker: str | None
    hosts: str
    type: str
    blob: str
    line: str

    def names(self, host: str) -> bool:
        """A pattern is not taken to name the hosts that it covers, since removing it would affect others."""
        if not self.hosts.startswith(_HASHED):
            return host in self.hosts.lower().split(",")
        try:
            return self.hosts == hashed(host, base64.b64decode(self.hosts.split("|")[2]))
        except ValueError:
            return False

    def conflicts_with(self, other: Entry) -> bool:
        """A host has one key of each type, but any number of authorities and revoked keys."""
        return (self.marker, self.type) == (other.marker, other.type) and (not self.marker or self.blob == other.blob)

    def provides(self, other: Entry) -> bool:
        """Given that both name the same host."""
        if other.hosts.startswith(_HASHED):
            same_names = self.hosts.startswith(_HASHED)
        else:
            same_names = set(self.hosts.split(",")) >= set(other.hosts.split(","))
        return same_names and self.conflicts_with(other) and self.blob == other.blob


@module(aliases={"host": "name"}, diff=True, edits=True)
def known_hosts(
    task: Task,
    *,
    name: str,
    key: str | None = None,
    state: Literal["present", "absent"] = "present",
    hash_host: bool = False,
    path: str = "~/.ssh/known_hosts",
) -> Result:
    """Add or remove a host's keys in a known_hosts file.

    A line that already gives the key for this host and for others is left alone, and so is a line that covers the host
    only by a pattern. It leaves no `.old` file.
    """
    host = name.lower()
    if re.search(r"[,\s]", host):
        raise Failed("'name' must be one host")
    entries = _given_entries(host, key or "", hash_host)
    if not entries and (key or state == "present"):
        raise Failed("'key' must have a line of a known_hosts file, such as ssh-keyscan prints")
    file = task.path(path)
    old = read_lines(file)
    new = with_entries(old, host, entries) if state == "present" else without_entries(old, host, entries)
    content = os.fsencode("".join(f"{line}\n" for line in new))
    result = write_file(task, file, content) if new != old else {"changed": False}
    if task.check:
        return result
    given = {"name": name, "key": key, "state": state, "hash_host": hash_host, "path": str(file)}
    return {**result, **given, **summary_of(file)}


def hashed(host: str, salt: bytes) -> str:
    digest = hmac.digest(salt, os.fsencode(host), "sha1")
    return _HASHED + "|".join(base64.b64encode(part).decode() for part in (salt, digest))


def parse_entry(line: str) -> Entry | None:
    found = _ENTRY.fullmatch(line)
    return Entry(found[1], found[2], found[3], found[4], line) if found else None


def with_entries(lines: list[str], host: str, entries: list[Entry]) -> list[str]:
    kept, missing = [], entries
    for line in lines:
        old = parse_entry(line)
        if old and old.names(host):
            missing = [entry for entry in missing if not old.provides(entry)]
            if any(map(old.conflicts_with, entries)) and not any(map(old.provides, entries)):
                continue
        kept.append(line)
    return kept + [entry.line for entry in missing]


def without_entries(lines: list[str], host: str, entries: list[Entry]) -> list[str]:
    def is_unwanted(old: Entry | None) -> bool:
        return bool(old and old.names(host) and (any(map(old.conflicts_with, entries)) if entries else not old.marker))

    return [line for line in lines if not is_unwanted(parse_entry(line))]


def _given_entries(host: str, key: str, hash_host: bool) -> list[Entry]:
    entries = []
    for number, line in enumerate(map(str.strip, key.split("\n")), 1):
        if not line or line.startswith("#"):
            continue
        entry = parse_entry(line)
        if not entry or not entry.names(host):
            raise Failed(f"line {number} of 'key' must be '{host}', a key's type and the key, as ssh-keyscan prints")
        if hash_host and not entry.hosts.startswith(_HASHED):
            hosts = hashed(host, os.urandom(20))
            rest = line[len(entry.marker or "") :].replace(entry.hosts, hosts, 1)
            entry = entry._replace(hosts=hosts, line=(entry.marker or "") + rest)
        entries.append(entry)
    return entries
