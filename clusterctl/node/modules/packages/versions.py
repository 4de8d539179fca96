"""The order of Debian's and of RPM's versions. Asking dpkg or rpm would cost a process for each comparison."""

from __future__ import annotations

import re
from itertools import zip_longest
from typing import Any, Iterable


def compare_debian(left: str, right: str) -> int:
    """Negative, zero or positive."""
    for ours, theirs in zip(_split(left), _split(right)):
        if order := _compare(_debian_runs(ours), _debian_runs(theirs), ((0,), 0)):
            return order
    return 0


def compare_rpm(left: str, right: str) -> int:
    """Of `[epoch:]version[-release]`. A release counts only where both have one."""
    for ours, theirs in zip(_split(left), _split(right)):
        if ours and theirs and (order := _compare(_rpm_runs(ours), _rpm_runs(theirs), (1, ""))):
            return order
    return 0


def _split(version: str) -> tuple[str, str, str]:
    epoch, rest = version.split(":", 1) if ":" in version else ("0", version)
    upstream, revision = rest.rsplit("-", 1) if "-" in rest else (rest, "")
    return epoch, upstream, revision


def _debian_runs(part: str) -> list[tuple[tuple[int, ...], int]]:
    def weight(character: str) -> int:
        return -1 if character == "~" else ord(character) + (0 if character.isalpha() else 256)

    return [((*map(weight, text), 0), int(digits or 0)) for text, digits in re.findall(r"(\D*)(\d*)", part)]


def _rpm_runs(part: str) -> list[tuple[int, str | int]]:
    runs = re.findall(r"[0-9]+|[A-Za-z]+|[~^]", part)
    return [(4, int(run)) if run.isdigit() else ({"~": 0, "^": 2}.get(run, 3), run) for run in runs]


def _compare(left: Iterable[Any], right: Iterable[Any], end: Any) -> int:
    pairs = zip_longest(left, right, fillvalue=end)
    return next((-1 if ours < theirs else 1 for ours, theirs in pairs if ours != theirs), 0)
