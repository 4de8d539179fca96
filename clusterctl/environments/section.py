"""Typed reading of a definition, which is part of a job's file or of a playbook's variables."""

import re
from collections.abc import Collection
from typing import Any

from clusterctl.documents.fields import Fields
from clusterctl.documents.values import Items, Table, Text, is_null
from clusterctl.errors import BadInput, Place, suggest
from clusterctl.node.environments.credentials import public


def as_document(value: Any, path: str) -> Any:
    """A variable's value as if it had been read from a file. Its place is its path, such as `name.key[0]`."""
    place = Place(path)
    if isinstance(value, dict):
        table = Table(place)
        for key, item in value.items():
            table[str(key)], table.key_places[str(key)] = as_document(item, f"{path}.{key}"), Place(f"{path}.{key}")
        return table
    if isinstance(value, list):
        items = Items(place)
        items.extend(as_document(item, f"{path}[{index}]") for index, item in enumerate(value))
        return items
    # YAML has lost how it was written: 3.10 is 3.1, and `on` is true.
    if isinstance(value, float | bool) and not path.endswith("].submodules"):
        raise BadInput(f"put the value that was read as {str(value).lower()} in quotes", place=place)
    return Text("" if value is None else str(value), place, quoted=value is not None)


def folder_name(name: str, place: Place | str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.+-]*", name) or name.endswith(".unfinished"):
        raise BadInput(f"'{name}' cannot name a folder. Use letters, digits and the marks _ . + -", place=place)
    return name


class Section(Fields):
    def __init__(self, table: Any, place: Place, known: Collection[str] | None = None) -> None:
        keys = list(table) if isinstance(table, Table) else []
        super().__init__(table, "this", keys or known or (), place)
        for key in (key for key in keys if known and key not in known):
            raise self.problem(key, f"there is no such key. {suggest(key, known or ())}")

    def problem(self, key: str, text: str) -> BadInput:
        place = self.place_of(key)
        return BadInput(public(text), place=f"{place}: {key}" if place.line else place)

    def within(self, key: str, known: Collection[str] | None = None) -> "Section":
        return Section(self.mapping(key), self.place_of(key), known)

    def string(self, key: str, default: str = "") -> str:
        return self._checked(key, [self.text(key)])[0] if self.has(key) else default

    def strings(self, key: str) -> list[str]:
        return self._checked(key, self.items(key))

    def words(self, key: str) -> list[str]:
        """-e gives text, so that is split."""
        return self.string(key).split() if isinstance(self.table.get(key), str) else self.strings(key)

    def names(self, key: str) -> list[str]:
        """Words that no program will take for an option."""
        for word in (word for word in self.words(key) if word.startswith("-") or not word.strip()):
            raise self.problem(key, f"'{word}' is not a name. Options for pip go in pip_args.")
        return self.words(key)

    def commands(self, key: str) -> list[list[str]]:
        if not all(command and isinstance(command, list) for command in self.items(key)):
            raise self.problem(key, "each command must be a list of words, as in [[pip, install, .]]")
        return [self._checked(key, command) for command in self.items(key)]

    def pairs(self, key: str) -> dict[str, str]:
        inner = self.within(key)
        return {str(name): inner.string(name) for name in inner.table}

    def variables(self, key: str) -> dict[str, str]:
        for name in (name for name in self.mapping(key) if not re.fullmatch(r"[A-Za-z_]\w*", name)):
            raise self.problem(key, f"'{name}' cannot name a variable")
        return self.pairs(key)

    def _checked(self, key: str, values: list[Any]) -> list[str]:
        for value in (each for each in values if not isinstance(each, str) or is_null(each) or "\0" in each):
            raise self.problem(key, f"this takes text, and not {'nothing' if is_null(value) else repr(value)}")
        return list(map(str, values))
