"""Sets of ranks: written as `0-3,7`, and worked on as the bits of a number, which stays cheap with thousands."""

from __future__ import annotations

import re
from typing import Iterable


def of(ranks: Iterable[int]) -> int:
    return sum(1 << rank for rank in set(ranks))


def read(text: str) -> int:
    bits = 0
    for span in filter(None, text.split(",")):
        first, _, last = span.partition("-")
        bits |= (2 << int(last or first)) - (1 << int(first))
    return bits


def written(bits: int) -> str:
    spans = (match.span() for match in re.finditer("1+", f"{bits:b}"[::-1]))
    return ",".join(f"{first}-{end - 1}" if end - first > 1 else str(first) for first, end in spans)


def count(bits: int) -> int:
    return f"{bits:b}".count("1")


def only(bits: int) -> int | None:
    return bits.bit_length() - 1 if count(bits) == 1 else None


def named(bits: int) -> str:
    """For a sentence, so never long."""
    if count(bits) == 1:
        return f"rank {written(bits)}"
    spans = written(bits).split(",")
    return f"ranks {','.join(spans)}" if len(spans) <= 6 else f"{count(bits)} ranks ({','.join(spans[:4])},...)"
