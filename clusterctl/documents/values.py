"""The values that a YAML file is read into. Each knows where it was written."""

from typing import Any, Self

from clusterctl.errors import Place


class Text(str):
    """A string from a user's own file. No other string is ever treated as a template."""

    place: Place
    quoted: bool

    def __new__(cls, value: str, place: Place, quoted: bool = False) -> Self:
        text = super().__new__(cls, value)
        text.place = place
        text.quoted = quoted
        return text


class Table(dict[Any, Any]):
    def __init__(self, place: Place, entries: Any = (), key_places: dict[Any, Place] | None = None) -> None:
        super().__init__(entries)
        self.place = place
        self.key_places = key_places or {}

    def place_of(self, key: Any) -> Place:
        return self.key_places.get(key, self.place)


class Items(list[Any]):
    def __init__(self, place: Place, items: Any = ()) -> None:
        super().__init__(items)
        self.place = place


def is_null(value: Any) -> bool:
    """Whether the value is YAML's null, in either way of reading scalars."""
    if isinstance(value, Text):
        return not value.quoted and value in ("", "~", "null", "Null", "NULL")
    return value is None


def describe(value: Any) -> str:
    """What a value is, for an error message."""
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    return "empty" if is_null(value) else f"'{value}'"
