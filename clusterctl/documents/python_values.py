"""Python's own values, as the values that a YAML file is read into."""

import enum
import numbers
import os
import signal
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from clusterctl.documents.values import Items, Table, Text
from clusterctl.documents.yaml_file import MAX_DEPTH, MAX_VALUES
from clusterctl.errors import BadInput, Place


def from_python(value: Any, name: str) -> Any:
    """There are no lines, so a value's place is the way to it, such as `name['before'][0]`."""
    return _converted(value, name, 0, iter(range(MAX_VALUES, 0, -1)))


def _converted(value: Any, way: str, depth: int, allowance: Iterator[int]) -> Any:
    place = Place(way)
    if depth > MAX_DEPTH or not next(allowance, 0):
        problem = f"has more than {MAX_VALUES:,} values or {MAX_DEPTH} levels"
        raise BadInput(problem, "Look for a list or a dict that holds itself.", Place(way.partition("[")[0]))
    if isinstance(value, Mapping):
        table = Table(place)
        for key, item in value.items():
            # Any other key may have a slash, or be a secret that was put in the wrong place.
            inner = f"{way}['{key}']" if str(key).isidentifier() else way
            text = _scalar(key, Place(inner))
            table[text], table.key_places[text] = _converted(item, inner, depth + 1, allowance), text.place
        return table
    if isinstance(value, list | tuple | range):
        return Items(place, (_converted(item, f"{way}[{at}]", depth + 1, allowance) for at, item in enumerate(value)))
    return _scalar(value, place)


def _scalar(value: Any, place: Place) -> Text:
    """A string counts as quoted, so that "no" and "null" stay text."""
    match value:
        case signal.Signals():
            return Text(value.name, place)
        case enum.Enum():
            return _scalar(value.value, place)
        case str() | os.PathLike():
            return Text(os.fsdecode(value), place, quoted=True)
        case None:
            return Text("null", place)
        case bool():
            return Text(str(value).lower(), place)
        case numbers.Number():
            return Text(str(value), place)
        case timedelta():
            return Text(f"{value.total_seconds():f}".rstrip("0").rstrip(".") + "s", place)
    fix = "Give text, a number, a truth value, a path, a timedelta, a list, a tuple or a dict."
    raise BadInput(f"a value of type {type(value).__name__} cannot be used here", fix, place)
