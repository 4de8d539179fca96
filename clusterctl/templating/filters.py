"""The filters, tests and lookups that Ansible adds to Jinja's own."""

import base64
import hashlib
import json
import os
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from clusterctl.documents.spelling import SpelledBool
from clusterctl.documents.text import as_bytes


def to_bool(value: Any) -> bool:
    return str(value).lower() in ("true", "yes", "on", "1")


def _to_json(value: Any, **options: Any) -> str:
    return json.dumps(_with_real_bools(value), **options)


def _with_real_bools(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_real_bools(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_real_bools(item) for item in value]
    return bool(value) if isinstance(value, SpelledBool) else value


def _hash(text: Any, kind: str = "sha1") -> str:
    return hashlib.new(kind, str(text).encode()).hexdigest()


def _extract(key: Any, container: Any, deeper: Any = ()) -> Any:
    value = container[key]
    for step in [deeper] if isinstance(deeper, str) else deeper:
        value = value[step]
    return value


def _lookup(kind: str, name: str, default: str = "") -> str:
    if kind.removeprefix("ansible.builtin.") != "env":
        raise ValueError(f"the lookup '{kind}' is not supported; 'env' is")
    return os.environ.get(name, default)


FILTERS: dict[str, Callable[..., Any]] = {
    "b64decode": lambda text: base64.b64decode(str(text)).decode(errors="surrogateescape"),
    "b64encode": lambda text: base64.b64encode(as_bytes(str(text))).decode(),
    "basename": lambda path: os.path.basename(str(path)),
    "bool": to_bool,
    "dict2items": lambda mapping: [{"key": key, "value": value} for key, value in mapping.items()],
    "dirname": lambda path: os.path.dirname(str(path)),
    "extract": _extract,
    "from_json": lambda text: json.loads(str(text)),
    "hash": _hash,
    "quote": lambda text: shlex.quote(str(text)),
    "regex_replace": lambda text, pattern, replacement="": re.sub(pattern, replacement, str(text)),
    "ternary": lambda condition, if_true, if_false: if_true if condition else if_false,
    "to_json": _to_json,
}

TESTS: dict[str, Callable[..., Any]] = {
    "changed": lambda result: bool(result.get("changed")),
    "failed": lambda result: bool(result.get("failed")),
    "match": lambda text, pattern: re.match(pattern, str(text)) is not None,
    "search": lambda text, pattern: re.search(pattern, str(text)) is not None,
    "skipped": lambda result: bool(result.get("skipped")),
    "succeeded": lambda result: not result.get("failed"),
}

GLOBALS: dict[str, Any] = {"lookup": _lookup}
