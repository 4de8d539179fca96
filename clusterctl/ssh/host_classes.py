"""Which hosts an SSH configuration treats alike, so that `ssh -G` need be asked about only one of each kind.

This does not interpret settings. Where it cannot be sure that two hosts are alike, it says that they are not.
"""

import glob
import os
import re
import shlex
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

_LINE = re.compile(r"\s*([A-Za-z0-9]+)\s*=?\s*(.*?)\s*")
_MAX_INCLUDE_DEPTH = 16
# `ssh -G` leaves the tokens of these as they are, or we have no use for their values.
_SAME_DESPITE_TOKENS = ("controlpath", "hostname", "localcommand", "proxycommand", "remotecommand")


@dataclass(frozen=True)
class _HostLine:
    wanted: re.Pattern[str]
    unwanted: re.Pattern[str]

    @classmethod
    def of(cls, patterns: list[str]) -> "_HostLine":
        def any_of(words: list[str]) -> re.Pattern[str]:
            return re.compile("|".join(re.escape(word).replace(r"\*", ".*").replace(r"\?", ".") for word in words))

        negated = [word[1:] for word in patterns if word.startswith("!")]
        return cls(any_of([word for word in patterns if not word.startswith("!")]), any_of(negated))

    def matches(self, host: str) -> bool:
        return bool(self.wanted.fullmatch(host)) and not self.unwanted.fullmatch(host)


@dataclass
class _Block:
    within: tuple[_HostLine, ...]
    lines: list[tuple[str, str]] = field(default_factory=list)


class HostClasses:
    def __init__(self, files: list[Path]) -> None:
        self._blocks: list[_Block] = []
        self._is_opaque = False
        self.keywords: set[str] = set()
        for file in files:
            self._read(file, file.parent, (), depth=0)

    def _read(self, file: Path, base: Path, outer: tuple[_HostLine, ...], depth: int) -> None:
        self._blocks.append(_Block(within := outer))
        for keyword, value in _lines(file):
            self.keywords.add(keyword)
            if keyword not in ("host", "include", "match"):
                self._blocks[-1].lines.append((keyword, value))
                self._is_opaque |= keyword == "canonicalizehostname"
                continue
            words = _words(value)
            if not words or (keyword == "include" and (depth >= _MAX_INCLUDE_DEPTH or re.search("[%$]", value))):
                self._is_opaque = True
            elif keyword == "host":
                within = (*outer, _HostLine.of(words))
            elif keyword == "match":
                within = outer
                self._is_opaque |= not set(map(str.lower, words)) <= {"all", "final"}
                if "final" in value.lower():
                    self.keywords.add("final")
            else:
                for name in (
                    name for word in words for name in sorted(glob.glob(str(base / os.path.expanduser(word))))
                ):
                    self._read(Path(name), base, within, depth + 1)
            self._blocks.append(_Block(within))

    def is_same_as(self, other: "HostClasses") -> bool:
        return not (self._is_opaque or other._is_opaque) and self._blocks == other._blocks

    def lines_for(self, host: str) -> list[tuple[str, str]]:
        return [line for each in self._blocks if all(h.matches(host) for h in each.within) for line in each.lines]

    def kind_of(self, host: str) -> tuple[Hashable, str] | None:
        """What it shares with its like, and its HostName. None if ssh must be asked about this very host."""
        if self._is_opaque or host != host.lower():
            return None
        lines = self.lines_for(host)
        written = next((_words(value) for keyword, value in lines if keyword == "hostname"), [host])
        hostname = written[0].replace("%h", host).lower() if len(written) == 1 else "%"
        if "final" in self.keywords:  # ssh then reads everything again, for the new name.
            lines += [("again", ""), *self.lines_for(hostname)]
        has_tokens = any("%" in value for keyword, value in lines if keyword not in _SAME_DESPITE_TOKENS)
        # A jump host is refused as its own jump host, and that must not be taken to hold for the others.
        is_a_jump_host = any(hostname in value or host in value for keyword, value in lines if keyword == "proxyjump")
        if "%" in hostname or has_tokens or is_a_jump_host:
            return None
        return tuple(line for line in lines if line[0] != "hostname"), hostname


def _lines(file: Path) -> Iterator[tuple[str, str]]:
    try:
        text = file.read_text(errors="surrogateescape")
    except OSError:
        return  # If that matters, ssh says so.
    for match in filter(None, map(_LINE.fullmatch, text.split("\n"))):
        yield match[1].lower(), match[2]


def _words(value: str) -> list[str]:
    try:
        return shlex.split(re.sub(r"(^|\s)#.*", "", value))
    except ValueError:
        return []
