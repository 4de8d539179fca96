"""Checking a call's arguments, as the command line checks its options."""

import json
import os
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
    try:
        return None if value is None or value is False else parse(str(value))
    except ValueError as error:
        raise BadInput(f"{value!r} is not valid", str(error), name) from None


def seconds(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as expected:
        raise ValueError(f"Give {expected}.") from None


def count(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise ValueError(f"Give a whole number, {least} or more.")
    return int(text)


def words(given: Iterable[object]) -> list[str]:
    found = []
    for word in given:
        if not isinstance(word, str | os.PathLike) or "\0" in os.fsdecode(word):
            raise BadInput(f"{word!r} cannot be a word of a command", "Give each word as a string of its own.")
        found.append(os.fsdecode(word))
    return found


def settings(variables: Variables) -> dict[str, str]:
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
    chosen = split_tags([tags] if isinstance(tags, str) else tags)
    return Options(limit, check, tags=chosen, variables=read_extra_variables(written, Vault()))
