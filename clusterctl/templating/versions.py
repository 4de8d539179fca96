"""The `version` test, with its four ways of reading a version."""

import operator
import re
from collections.abc import Callable
from typing import Any

from clusterctl.errors import BadInput, suggest

_OPERATORS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_SIGNS = {"==": "eq", "=": "eq", "!=": "ne", "<>": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_NUMBER = "(0|[1-9][0-9]*)"


def _loose(text: str) -> Any:
    parts = re.split(r"([0-9]+|[a-z]+)|\.", text)
    return [int(part) if part.isdecimal() else part for part in parts if part]


def _strict(text: str) -> Any:
    if not (match := re.fullmatch(r"([0-9]+)\.([0-9]+)(?:\.([0-9]+))?(?:([ab])([0-9]+))?", text)):
        raise ValueError(f"'{text}' is not a strict version such as 1.2, 1.2.3 or 1.2b1")
    return int(match[1]), int(match[2]), int(match[3] or 0), match[4] or "final", int(match[5] or 0)


def _semantic(text: str) -> Any:
    pattern = rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-([0-9A-Za-z.-]+))?(?:\+[0-9A-Za-z.-]+)?"
    if not (match := re.fullmatch(pattern, text)):
        raise ValueError(f"'{text}' is not a semantic version such as 1.2.3 or 1.2.3-rc.1")
    stage = [(0, int(part)) if part.isdecimal() else (1, part) for part in match[4].split(".")] if match[4] else []
    return int(match[1]), int(match[2]), int(match[3]), not stage, stage


def _pep440(text: str) -> Any:
    from packaging.version import Version

    return Version(text)


_KINDS: dict[str, Callable[[str], Any]] = {"loose": _loose, "strict": _strict, "pep440": _pep440}
_KINDS |= {"semver": _semantic, "semantic": _semantic}


def compare(
    value: Any, version: Any, operator: str = "eq", strict: bool | None = None, version_type: str | None = None
) -> bool:
    if strict is not None and version_type is not None:
        raise ValueError("give 'strict' or 'version_type', not both")
    if not value or not version:
        raise ValueError("a version to compare is empty")
    kind = version_type or ("strict" if strict else "loose")
    if kind not in _KINDS:
        raise BadInput(f"unknown version_type '{kind}'", suggest(kind, _KINDS))
    if (test := _OPERATORS.get(_SIGNS.get(operator, operator))) is None:
        raise BadInput(f"unknown operator '{operator}' for versions", f"Choose from: {', '.join(_SIGNS)}.")
    try:
        return bool(test(_KINDS[kind](str(value)), _KINDS[kind](str(version))))
    except TypeError:
        raise ValueError(f"'{value}' and '{version}' have a number and a word in the same place") from None
