"""Sets of node names in their folded spelling: Slurm's `gpu[01-16,20]`, or Ansible's `gpu[01:16:2]` and `[a:f]`.

Zero padding is part of a name.
"""

import itertools
import math
import re
import string
from collections.abc import Callable, Iterable, Mapping

from clusterctl.errors import BadInput

MAX_NODES = 100_000
MAX_NAME_LENGTH = 1024

_BRACKETS = re.compile(r"\[([^\[\]]*)\]")
_NUMBERS = re.compile(r"([0-9]{1,18})(?:[-:]([0-9]{1,18})(?:[:/]([1-9][0-9]{0,17}))?)?")
_LETTERS = re.compile(r"([a-zA-Z])[-:]([a-zA-Z])(?:[:/]([1-9][0-9]?))?")
_NUMBER = re.compile(r"([0-9]{1,18})")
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
    if term.count(",") >= room:
        raise _too_many(term)
    if len(pieces) > 1 and sum(map(len, literals)) + len(literals) > MAX_NAME_LENGTH:
        problem = f"'{term[:60]}...' spells names past the limit of {MAX_NAME_LENGTH:,} characters"
        raise BadInput(problem, "Put commas or spaces between names.")
    axes = [[_parse_span(span.strip(), term) for span in spans.split(",")] for spans in pieces[1::2]]
    if math.prod(sum(len(numbers) for numbers, _ in axis) for axis in axes) > room:
        raise _too_many(term)
    spelled = [[spell(number) for numbers, spell in axis for number in numbers] for axis in axes]
    return [
        "".join(literal + number for literal, number in zip(literals, (*numbers, ""), strict=True))
        for numbers in itertools.product(*spelled)
    ]


def _too_many(term: str) -> BadInput:
    shown = term if len(term) <= 60 else f"{term[:60]}..."
    return BadInput(f"'{shown}' goes past the limit of {MAX_NODES:,} nodes", "Check the range's ends.")


def _parse_span(span: str, term: str) -> tuple[range, Callable[[int], str]]:
    spell: Callable[[int], str]
    if match := _NUMBERS.fullmatch(span):
        first, last, spell = int(match[1]), int(match[2] or match[1]), f"{{:0{len(match[1])}}}".format
    elif match := _LETTERS.fullmatch(span):
        letters = string.ascii_letters
        first, last, spell = letters.index(match[1]), letters.index(match[2]), letters.__getitem__
    else:
        raise BadInput(f"'{span}' in '{term}' is not a number or a range", _RANGE_HELP)
    if last < first:
        raise BadInput(f"the range {span} in '{term}' runs backwards", "Put the lower end first.")
    return range(first, last + 1, int(match[3] or 1)), spell


def fold(names: Iterable[str]) -> str:
    """The short spelling of a set of names, which `expand` turns back into the same set."""
    alike: dict[tuple[str, ...], list[list[str]]] = {}
    for pieces in map(_NUMBER.split, dict.fromkeys(names)):
        alike.setdefault(tuple(pieces[::2]), []).append(pieces)
    return ",".join(term for split_names in alike.values() for term in _fold_alike(split_names))


def _fold_alike(names: list[list[str]]) -> list[str]:
    """Names that differ only in their numbers, which are the odd pieces. The number that varies most is folded."""
    if len(names) == 1:
        return ["".join(names[0])]
    positions = range(len(names[0]) - 2, 0, -2)
    if ":" in "".join(names[0]):
        positions = positions[:1]  # Further left, a range in an IPv6 address reads as several patterns.
    at = max(positions, key=lambda position: len({pieces[position] for pieces in names}))
    families: dict[tuple[str, str], list[str]] = {}
    for pieces in names:
        families.setdefault(("".join(pieces[:at]), "".join(pieces[at + 1 :])), []).append(pieces[at])
    return [prefix + _bracket(numbers) + suffix for (prefix, suffix), numbers in families.items()]


def is_next(name: str, following: str) -> bool:
    """Whether one of the name's numbers has gone up by one, and nothing else has changed."""
    before, after = _NUMBER.split(name), _NUMBER.split(following)
    if before[::2] != after[::2]:
        return False
    changed = [(old, new) for old, new in zip(before, after, strict=True) if old != new]
    return len(changed) == 1 and changed[0][1] == f"{int(changed[0][0]) + 1:0{len(changed[0][0])}}"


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


def fold_by_text(texts: Mapping[str, str]) -> list[str]:
    """From a text for each node, a line for each text: `gpu[1-3]: TEXT`."""
    alike: dict[str, list[str]] = {}
    for name, text in texts.items():
        alike.setdefault(text, []).append(name)
    return [f"{fold(names)}: {text}" for text, names in alike.items()]
