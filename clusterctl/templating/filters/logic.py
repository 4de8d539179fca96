"""Filters about truth, types and what is defined."""

from collections.abc import Callable
from typing import Any

import jinja2

from clusterctl.documents.truth import truth_of
from clusterctl.documents.values import Text
from clusterctl.documents.vault import Decrypted
from clusterctl.errors import BadInput


def to_bool(value: Any) -> bool:
    return value.lower() in ("true", "yes", "on", "1") if isinstance(value, str) else bool(value == 1)


def is_on(value: Any) -> bool:
    """For an option, which unlike the filter takes `y` and `t` and refuses what is neither true nor false."""
    if (truth := truth_of(value)) is None:
        raise ValueError(f"'{value}' is neither true nor false")
    return truth


def _ternary(value: Any, true_val: Any, false_val: Any, none_val: Any = None) -> Any:
    if value is None and none_val is not None:
        return none_val
    return true_val if value else false_val


def _mandatory(value: Any, msg: str | None = None) -> Any:
    if isinstance(value, jinja2.Undefined):
        raise BadInput(str(msg) if msg else f"a mandatory variable is not set: {value._undefined_message}")
    return value


def _type_debug(value: Any) -> str:
    if isinstance(value, jinja2.Undefined):
        return "UndefinedMarker"
    return "str" if isinstance(value, Text | Decrypted) else type(value).__name__


FILTERS: dict[str, Callable[..., Any]] = {
    "bool": to_bool,
    "mandatory": _mandatory,
    "ternary": _ternary,
    "type_debug": _type_debug,
}
