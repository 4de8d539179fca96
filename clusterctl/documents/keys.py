"""Tables of keys. Each gives the reading of a mapping, its JSON Schema and its part of the manual."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from clusterctl.documents.fields import Fields, one_of, truth, whole_number
from clusterctl.errors import Place
from clusterctl.units import parse_duration, parse_size

Schema = dict[str, Any]


@dataclass(frozen=True)
class Kind:
    """A kind of value. The ValueError of `parse` says what was expected."""

    schema: Schema
    parse: Callable[[str], Any] = str
    takes_list: bool = False  # Whether an expression may give a list.


@dataclass(frozen=True)
class Key:
    """`default` is as a user would write it. An empty value counts as none, so that a variable can decide."""

    kind: Kind
    description: str
    default: str | None = None
    may_be_empty: bool = True

    @property
    def default_value(self) -> Any:
        return () if self.kind.takes_list else self.default and self.kind.parse(self.default)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self.default_value  # This is how a dataclass asks for it.

    def read(self, fields: Fields, name: str) -> Any:
        if self.kind.takes_list:
            return tuple(map(self.kind.parse, fields.texts(name)))
        is_given = fields.text(name) if self.may_be_empty else fields.has(name)
        return fields.parsed(name, self.kind.parse) if is_given else self.default_value


field: Callable[..., Any] = Key  # For a dataclass, where the attribute has the type of the value.


class Section(dict[str, Key]):
    """The keys of one mapping. `what` names it in errors. It needs all the keys of one of the lists in `needs`."""

    def __init__(self, what: str, keys: Mapping[str, Any], *needs: list[str]) -> None:
        super().__init__({name: key for name, key in keys.items() if isinstance(key, Key)})
        self.what, self.needs = what, needs
        self.name = what.split()[-1].strip("'")

    def fields(self, written: Any, place: Place) -> Fields:
        return Fields(written, self.what, self, place)

    def read(self, fields: Fields, name: str) -> Any:
        return self[name].read(fields, name)

    def read_all(self, fields: Fields, names: Iterable[str]) -> dict[str, Any]:
        """Without those that have neither a value nor a default."""
        return {name: value for name in names if (value := self.read(fields, name)) is not None}

    @property
    def kind(self) -> Kind:
        return Kind({"$ref": f"#/definitions/{self.name}"})

    def schema(self) -> Schema:
        properties = {name: _schema_of(key) for name, key in self.items()}
        needs = {"anyOf": [{"required": names} for names in self.needs]} if self.needs else {}
        return {"type": "object", "additionalProperties": False, **needs, "properties": properties}


def _schema_of(key: Key) -> Schema:
    default = f" The default is {key.default}." if key.default else ""
    description = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", key.description).replace("`", "'") + default
    return {"description": description, **key.kind.schema, **({} if key.may_be_empty else {"minLength": 1})}


def json_schema(title: str, root: Schema, sections: Iterable[Section], blank: str) -> Schema:
    """Null, or text that fits the pattern `blank`, may stand for a value of any kind."""
    definitions = {each.name: each.schema() for each in sections}
    definitions["blank"] = {"type": ["null", "string"], "pattern": blank}
    return {"$schema": "http://json-schema.org/draft-07/schema#", "title": title, **root, "definitions": definitions}


def either(*kinds: Kind) -> Kind:
    """It is parsed as the first is."""
    return replace(kinds[0], schema={"anyOf": [kind.schema for kind in kinds]})


def list_of(kind: Kind) -> Kind:
    return Kind({"type": ["array", "null"], "items": kind.schema})


def one_or_more(kind: Kind, takes_list: bool = False) -> Kind:
    return replace(either(kind, list_of(kind)), takes_list=takes_list)


def by_name(kind: Kind) -> Kind:
    return replace(kind, schema={"type": ["object", "null"], "additionalProperties": kind.schema})


def choice(*names: str) -> Kind:
    return either(Kind({"enum": list(names)}, one_of(*names)), BLANK)


def count(lowest: int, highest: int) -> Kind:
    number = Kind({"type": "integer", "minimum": lowest, "maximum": highest}, whole_number(lowest, highest))
    return either(number, spelled_as("[0-9]+"), BLANK)


def spelled_as(pattern: str) -> Kind:
    return Kind({"type": "string", "pattern": f"^({pattern})$"})


def text(parse: Callable[[str], Any]) -> Kind:
    return Kind({"type": ["string", "number", "boolean", "null"]}, parse)


def amount(parse: Callable[[str], Any]) -> Kind:
    return Kind({"type": ["string", "integer", "null"]}, parse)


def checked(kind: Kind, is_good: Callable[[Any], object], expected: str) -> Kind:
    def parse(written: str) -> Any:
        if not is_good(value := kind.parse(written)):
            raise ValueError(expected)
        return value

    return replace(kind, parse=parse)


def matching(pattern: str, expected: str) -> Kind:
    return checked(TEXT, lambda written: re.fullmatch(pattern, written, re.ASCII), expected)


def at_least(kind: Kind, least: str) -> Kind:
    return checked(kind, lambda value: value >= kind.parse(least), f"at least {least}")


_AMOUNT, _NUMBER = {"type": "number", "minimum": 0}, r"[0-9]+(\.[0-9]+)?"
_TRUTHS = "[Tt]rue|TRUE|[Ff]alse|FALSE|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF"

BLANK = Kind({"$ref": "#/definitions/blank"})
NULL = Kind({"type": "null"})
TEXT = text(str)
STRING = Kind({"type": ["string", "null"]})  # Where a number makes no sense.
TEXTS = one_or_more(TEXT)
VARIABLES = Kind({"type": ["object", "null"]})
VERSION = Kind({"enum": [1, "1", None]})
FLAG = either(Kind({"type": "boolean"}, truth), spelled_as(_TRUTHS), BLANK)
DURATION = either(
    Kind(_AMOUNT, parse_duration), spelled_as(f" *({_NUMBER}|({_NUMBER} ?([mM][sS]|[smhdSMHD]) ?)+) *"), BLANK
)
SIZE = either(Kind(_AMOUNT, parse_size), spelled_as(f" *{_NUMBER} ?([kmgtKMGT]([iI]?[bB])?|[bB])? *"), BLANK)
