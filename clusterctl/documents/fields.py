"""Typed reading of one mapping in an inventory or job, whose scalars were kept as written."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from clusterctl.documents.spelling import SpelledBool, spelled
from clusterctl.documents.text import refuse_pasted_space
from clusterctl.documents.values import Table, Text, describe, is_null
from clusterctl.errors import BadInput, Place, suggest

T = TypeVar("T")


@contextmanager
def located(place: Place | str) -> Iterator[None]:
    """Give a place to errors from code that sees only the value."""
    try:
        yield
    except BadInput as error:
        error.place = error.place or place
        raise


def whole_number(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not re.fullmatch(r"[0-9]{1,9}", text) or not lowest <= int(text) <= highest:
            raise ValueError(f"a whole number from {lowest} to {highest}")
        return int(text)

    return parse


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text not in choices:
            raise ValueError(f"{', '.join(choices[:-1])} or {choices[-1]}")
        return text

    return parse


def truth(text: str) -> bool:
    value = spelled(text)
    if not isinstance(value, SpelledBool):
        raise ValueError("true or false")
    return bool(value)


class Fields:
    def __init__(self, table: Any, what: str, known: Collection[str], place: Place) -> None:
        if is_null(table):
            table = Table(place)
        if not isinstance(table, Table):
            refuse_pasted_space(table if isinstance(table, str) else "", getattr(table, "place", place))
            fix = f"Give it as 'key: value' lines. The keys are: {', '.join(known)}."
            raise BadInput(f"{what} must be a mapping, but is {describe(table)}", fix, place)
        for key in table:
            if key not in known:
                raise BadInput(f"unknown key '{key}' in {what}", suggest(str(key), known), table.place_of(key))
        self.table: Table = table

    def has(self, key: str) -> bool:
        return not is_null(self.table.get(key))

    def place_of(self, key: str) -> Place:
        return self.table.place_of(key)

    def wrong(self, key: str, expected: str) -> BadInput:
        problem = f"'{key}' must be {expected}, but is {describe(self.table.get(key))}"
        return BadInput(problem, place=self.place_of(key))

    def text(self, key: str) -> str | None:
        return self.parsed(key, str)

    def parsed(self, key: str, parse: Callable[[str], T]) -> T | None:
        """The value through `parse`, whose ValueError says what was expected."""
        if not self.has(key):
            return None
        value = self.table[key]
        if not isinstance(value, str):
            raise self.wrong(key, "a single value")
        try:
            with located(self.place_of(key)):
                return parse(str(value))
        except ValueError as expected:
            raise self.wrong(key, str(expected)) from None

    def items(self, key: str) -> list[Any]:
        """A list; a single value stands for a list of one."""
        if not self.has(key):
            return []
        value = self.table[key]
        if isinstance(value, dict):
            raise self.wrong(key, "a list")
        return value if isinstance(value, list) else [value]

    def texts(self, key: str) -> list[Text]:
        for item in self.items(key):
            if not isinstance(item, str):
                problem = f"an item of '{key}' is {describe(item)}, not a single value"
                raise BadInput(problem, "If it is meant as text, put quotes around it.", item.place)
        return self.items(key)

    def mapping(self, key: str) -> Table:
        if not self.has(key):
            return Table(self.table.place)
        value = self.table[key]
        if not isinstance(value, Table):
            raise self.wrong(key, "a mapping")
        return value

    def require_format(self, newest: int) -> None:
        written = self.parsed("format", whole_number(1, 1000))
        if written and written > newest:
            problem = f"is in format {written}; this clusterctl reads up to {newest}"
            raise BadInput(problem, "Upgrade clusterctl.", self.place_of("format"))
