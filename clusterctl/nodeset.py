"""Sets of node names in their folded spelling: `gpu[01-16,20]`. Zero padding is part of a name."""

import itertools
import math
import re
from collections.abc import Iterable

from clusterctl.errors import BadInput

MAX_NODES = 100_000

_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_SPAN = re.compile(r"([0-9]{1,18})(?:[-:]([0-9]{1,18}))?")
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})([^0-9]*)")
_RANGE_HELP = "Write a range like gpu[01-16] or gpu[1,3,5-8]."


def split_terms(pattern: str) -> list[str]:
    """Split at the commas and spaces that are outside brackets."""
    return re.findall(r"(?:\[[^\[\]]*\]|[^,\s])+", pattern)


def expand(pattern: str) -> list[str]:
    """Every name that the pattern spells, in the order written."""
    names: list[str] = []
    for term in split_terms(pattern):
        names += _expand_term(term, room=MAX_NODES - len(names))
    return names


def _expand_term(term: str, room: int) -> list[str]:
    pieces = _BRACKETS.split(term)
    literals = pieces[::2]
    if any("[" in literal or "]" in literal for literal in literals):
        raise BadInput(f"'{term}' has an unmatched bracket", _RANGE_HELP)
    axes = [_parse_spans(spans, term) for spans in pieces[1::2]]
    if math.prod(sum(len(numbers) for numbers, _ in axis) for axis in axes) > room:
        raise BadInput(f"'{term}' goes past the limit of {MAX_NODES:,} nodes", "Check the range's ends.")
    spelled = [[f"{number:0{width}}" for numbers, width in axis for number in numbers] for axis in axes]
    return [
        "".join(literal + number for literal, number in zip(literals, (*numbers, ""), strict=True))
        for numbers in itertools.product(*spelled)
    ]


def _parse_spans(spans: str, term: str) -> list[tuple[range, int]]:
    parsed = []
    for span in spans.split(","):
        match = _SPAN.fullmatch(span.strip())
        if not match:
            raise BadInput(f"'{span}' in '{term}' is not a number or a range", _RANGE_HELP)
        first, last = match[1], match[2] or match[1]
        if int(last) < int(first):
            raise BadInput(f"the range {span} in '{term}' runs backwards", "Put the lower number first.")
        parsed.append((range(int(first), int(last) + 1), len(first)))
    return parsed


def fold(names: Iterable[str]) -> str:
    """The short spelling of a set of names, which `expand` turns back into the same set."""
    families: dict[tuple[str, str | None], list[str]] = {}
    for name in dict.fromkeys(names):
        if match := _LAST_NUMBER.fullmatch(name):
            families.setdefault((match[1], match[3]), []).append(match[2])
        else:
            families[name, None] = []
    return ",".join(
        prefix if suffix is None else prefix + _bracket(numbers) + suffix
        for (prefix, suffix), numbers in families.items()
    )


def _bracket(numbers: list[str]) -> str:
    return numbers[0] if len(numbers) == 1 else f"[{fold_numbers(numbers)}]"


def fold_numbers(numbers: Iterable[str | int]) -> str:
    """`0-3,7` for 0, 1, 2, 3 and 7."""
    spans: list[list[str]] = []
    for number in sorted(map(str, numbers), key=lambda digits: (len(digits), digits)):
        if spans and number == f"{int(spans[-1][1]) + 1:0{len(spans[-1][0])}}":
            spans[-1][1] = number
        else:
            spans.append([number, number])
    return ",".join(first if first == last else f"{first}-{last}" for first, last in spans)
