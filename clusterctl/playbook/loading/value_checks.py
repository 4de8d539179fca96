"""Checking that a value in a playbook is the kind of thing that its keyword takes."""

from collections.abc import Collection
from typing import Any

from clusterctl.documents.values import Table, describe
from clusterctl.errors import BadInput, Place, suggest


def tables(value: Any, what: str, place: Place) -> list[Table]:
    if value is not None and not isinstance(value, list):
        raise BadInput(f"expected a list, but found {describe(value)}", f"Begin {what} with '- '.", place)
    for item in value or []:
        if not isinstance(item, Table):
            raise BadInput(f"{what} must be a mapping, but is {describe(item)}", place=getattr(item, "place", place))
    return value or []


def mapping(value: Any, place: Place) -> dict[str, Any]:
    if value is not None and not isinstance(value, dict):
        raise BadInput(f"expected a mapping, but found {describe(value)}", place=place)
    return value or {}


def listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def only_keys(table: Table, known: Collection[str], what: str) -> None:
    for key in table:
        if key not in known:
            raise BadInput(f"'{key}' is not supported in {what}", suggest(str(key), known), table.place_of(key))


def variable_name(name: Any, place: Place | None = None) -> str:
    if not isinstance(name, str) or not name.isidentifier() or not name.isascii():
        fix = "Use letters, digits and '_', and begin with a letter."
        raise BadInput(f"'{name}' cannot be the name of a variable", fix, getattr(name, "place", place))
    return str(name)
