"""Variables that calculate as numbers and print as they were written: `1e-4`, `12.10`, `007`, `no`."""

import re
from typing import Any

from clusterctl.documents.values import Text, is_null

_INTEGER = re.compile(r"[-+]?[0-9]{1,100}(_[0-9]{1,100}){0,30}")
_DECIMAL = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class _Spelled:
    spelling: str

    def __str__(self) -> str:
        return self.spelling


class SpelledInt(_Spelled, int):
    pass


class SpelledFloat(_Spelled, float):
    pass


class SpelledBool(_Spelled, int):
    """Python's bool cannot be subclassed."""


class SpelledNull(str):
    """`null` or `~`, which is false in a condition."""

    def __bool__(self) -> bool:
        return False


def spelled(text: str) -> Any:
    """The number or truth value that the text spells, or else the text itself."""
    value: _Spelled
    if _INTEGER.fullmatch(text):
        value = SpelledInt(text)
    elif _DECIMAL.fullmatch(text):
        value = SpelledFloat(text)
    elif text.lower() in _TRUTHS:
        value = SpelledBool(_TRUTHS[text.lower()])
    else:
        return text
    value.spelling = str(text)
    return value


def with_spelled_scalars(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): with_spelled_scalars(item) for key, item in value.items()}
    if isinstance(value, list):
        return [with_spelled_scalars(item) for item in value]
    if not isinstance(value, Text) or value.quoted:
        return value
    return SpelledNull(value) if value and is_null(value) else spelled(value)


def unspelled(value: Any) -> Any:
    """A truth value or a null as Python's own, where its kind matters and its spelling does not."""
    return bool(value) if isinstance(value, SpelledBool) else None if isinstance(value, SpelledNull) else value
