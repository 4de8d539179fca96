"""Filters about numbers, sizes, times and chance."""

import datetime
import math
import random
import re
import time
from collections.abc import Callable, Iterable
from typing import Any

_POWERS: dict[str, int] = {letter: 1024**power for power, letter in enumerate("BKMGTPEZY")}
_PREFIXES = dict(zip(_POWERS, ("", "kilo", "mega", "giga", "tera", "peta", "exa", "zetta", "yotta"), strict=True))


def _human_readable(size: float, isbits: bool = False, unit: str | None = None) -> str:
    fitting = (letter for letter in reversed(_POWERS) if (letter == unit.upper() if unit else size >= _POWERS[letter]))
    letter = next(fitting, "B")
    name = "bits" if isbits else "Bytes"
    return f"{size / _POWERS[letter]:.2f} {name if letter == 'B' else letter + name[0]}"


def _human_to_bytes(size: Any, default_unit: str | None = None, isbits: bool = False) -> int:
    match = re.fullmatch(r"([0-9]*\.?[0-9]+)\s*([A-Za-z]+)?\s*", str(size))
    unit = (match and match[2]) or default_unit or "B"
    letter = unit[0].upper()
    short, long = ("b", "bit") if isbits else ("B", "byte")
    if not (match and letter in _POWERS and (unit[1:] in ("", short) or unit.lower() == _PREFIXES[letter] + long)):
        raise ValueError(f"'{size}' is not a size such as 10 M{short}")
    return round(float(match[1]) * _POWERS[letter])


def _strftime(string_format: str, second: Any = None, utc: bool = False) -> str:
    moment = (time.gmtime if utc else time.localtime)(None if second is None else float(second))
    return time.strftime(string_format, moment)


def _to_datetime(string: str, format: str = "%Y-%m-%d %H:%M:%S") -> datetime.datetime:  # noqa: A002
    return datetime.datetime.strptime(string, format)


def chance(seed: Any) -> random.Random:
    return random.SystemRandom() if seed is None else random.Random(seed)


def _random(end: Any, start: int | None = None, step: int | None = None, seed: Any = None) -> Any:
    if isinstance(end, int):
        return chance(seed).randrange(start or 0, end, step or 1)
    if start or step:
        raise ValueError("random takes 'start' and 'step' only with a number")
    return chance(seed).choice(end)


def _shuffle(items: Any, seed: Any = None) -> Any:
    if not isinstance(items, Iterable):
        return items
    shuffled = list(items)
    chance(seed or None).shuffle(shuffled)
    return shuffled


FILTERS: dict[str, Callable[..., Any]] = {
    "human_readable": _human_readable,
    "human_to_bytes": _human_to_bytes,
    "log": lambda x, base=math.e: math.log10(x) if base == 10 else math.log(x, base),
    "pow": math.pow,
    "random": _random,
    "root": lambda x, base=2: math.sqrt(x) if base == 2 else math.pow(x, 1 / float(base)),
    "shuffle": _shuffle,
    "strftime": _strftime,
    "to_datetime": _to_datetime,
}
