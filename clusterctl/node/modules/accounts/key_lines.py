"""The lines of an authorized_keys file."""

from __future__ import annotations

import re
from typing import NamedTuple

_QUOTED = r'"(?:\\.|[^"\\])*"'
_OPTION = re.compile(rf'(?:{_QUOTED}|[^,"])+')
_TYPE = r"(?:(?:webauthn-)?sk-)?(?:ssh|ecdsa|rsa)-[\w.@-]+"
_KEY = re.compile(rf'\s*(?:(?!#)((?:{_QUOTED}|[^\s"])+)\s+)??({_TYPE})\s+([A-Za-z0-9+/=]+)(?:\s+(.*))?', re.ASCII)


class Key(NamedTuple):
    options: tuple[str, ...]
    type: str
    blob: str
    comment: str

    def __str__(self) -> str:
        """The space after the key is there even with no comment, as Ansible writes it."""
        return f"{','.join(self.options)} {self.type} {self.blob} {self.comment}".lstrip()

    def means_the_same_as(self, other: Key) -> bool:
        return sorted(self.options) == sorted(other.options) and self[1:] == other[1:]


def parse_key(line: str) -> Key | None:
    found = _KEY.fullmatch(line.rstrip())
    return Key(parse_options(found[1] or ""), found[2], found[3], " ".join((found[4] or "").split())) if found else None


def parse_options(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, _OPTION.findall(text))))


def are_valid_options(text: str) -> bool:
    """Spaces beside a comma are forgiven. Elsewhere, one would turn the rest into the key."""
    return not re.search(r'["\s]', re.sub(rf"{_QUOTED}|\s*,\s*", "", text))


def with_keys(lines: list[str], keys: list[Key], exclusive: bool) -> list[str]:
    """A key that differs in its options or comment moves to the end."""
    wanted = {key.blob: key for key in keys}
    kept, found = [], set()
    for line in lines:
        old = parse_key(line)
        if old is None or old.blob not in wanted:
            kept += [] if exclusive else [line]
        elif old.means_the_same_as(wanted[old.blob]):
            kept.append(line)
            found.add(old.blob)
    return kept + [str(key) for key in wanted.values() if key.blob not in found]


def without_keys(lines: list[str], keys: list[Key]) -> list[str]:
    unwanted = {key.blob for key in keys}
    return [line for line in lines if not ((old := parse_key(line)) and old.blob in unwanted)]
