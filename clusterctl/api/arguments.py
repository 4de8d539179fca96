"""Checking a call's arguments, as the command line checks its options."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeVar

from clusterctl.documents.vault import Vault
from clusterctl.errors import BadInput
from clusterctl.units import parse_duration

if TYPE_CHECKING:
    from clusterctl.playbook.options import Options

T = TypeVar("T")
Variables = Mapping[str, object] | None


def parsed(name: str, value: object, parse: Callable[[str], T]) -> T | None:
    """As if its text had been typed, which for these types would mean something else."""
    if isinstance(value, list | tuple | set | bytes | re.Pattern):
        raise BadInput(f"{value!r} is not valid", "Give one string, as you would to the command.", name)
    try:
        return None if value is None or value is False else parse(str(value))
    except ValueError as error:
        raise BadInput(f"{value!r} is not valid", str(error), name) from None


def seconds(given: str) -> float:
    try:
        return parse_duration(given)
    except ValueError as expected:
        raise ValueError(f"Give {expected}.") from None


def count(given: str, least: int = 0) -> int:
    if not given.isdecimal() or int(given) < least:
        raise ValueError(f"Give a whole number, {least} or more.")
    return int(given)


def text(name: str, value: object, fix: str = "Give a string or a path.") -> str:
    with contextlib.suppress(UnicodeError):
        if isinstance(value, str | os.PathLike) and b"\0" not in os.fsencode(value):
            return os.fsdecode(value)
    raise BadInput(f"{value!r} is not valid", fix, name)


def words(given: Iterable[object], name: str = "the command") -> list[str]:
    return [text(name, word, "Give each word as a string of its own.") for word in given]


def settings(variables: Variables) -> dict[str, str]:
    if variables and not hasattr(variables, "items"):
        raise BadInput(f"{variables!r} is not valid", "Give a dict of names and values.", "variables")
    for name in variables or ():
        if not str(name).isidentifier():
            raise BadInput(f"{name!r} cannot be a variable's name", "Use letters, digits and '_'.", "variables")
    return {str(name): f"{value}" for name, value in (variables or {}).items()}


def playbook_options(variables: Variables, limit: str | None, tags: str | Iterable[str], check: bool) -> "Options":
    from clusterctl.playbook.loading.extra_variables import read_extra_variables
    from clusterctl.playbook.options import Options, split_tags

    settings(variables)
    try:
        written = json.dumps(dict(variables or {}), default=os.fspath, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise BadInput(str(error), "Give text, paths, numbers, booleans, lists and dicts.", "variables") from None
    chosen = split_tags(words([tags] if isinstance(tags, str) else tags or (), "tags"))
    return Options(parsed("limit", limit, str), check, tags=chosen, variables=read_extra_variables(written, Vault()))
