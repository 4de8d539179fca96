"""The tests that Ansible adds to Jinja's own."""

import functools
import math
import os
import urllib.parse
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from clusterctl.documents.vault import is_encrypted
from clusterctl.templating import versions
from clusterctl.templating.filters.logic import is_on
from clusterctl.templating.filters.regexes import compiled
from clusterctl.templating.watchdog import matched


def _result(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise TypeError("this test needs a task's result, as 'register' gives it")
    return value


def _changed(result: Any) -> bool:
    if "changed" in _result(result):
        return bool(result["changed"])
    items = result.get("results")
    return isinstance(items, list) and any(isinstance(item, Mapping) and item.get("changed") for item in items)


def _regex(
    value: Any = "", pattern: str = "", ignorecase: bool = False, multiline: bool = False, match_type: str = "search"
) -> bool:
    if match_type not in ("search", "match", "fullmatch"):
        raise ValueError(f"match_type must be search, match or fullmatch, but is '{match_type}'")
    return matched(compiled(pattern, ignorecase, multiline), match_type, str(value)) is not None


def _truthy(value: Any, convert_bool: bool = False) -> bool:
    if convert_bool:
        with suppress(ValueError):
            return is_on(value)
    return bool(value)


def _uri(value: Any, schemes: Any = None) -> bool:
    try:
        scheme = urllib.parse.urlparse(value).scheme
    except (ValueError, AttributeError, TypeError):
        return False
    return not schemes or scheme in schemes


def _url(value: Any, schemes: Any = None) -> bool:
    if not _uri(value, schemes):
        return False
    parts = urllib.parse.urlparse(value)
    return bool(parts.netloc or parts.scheme == "file")


def _vaulted_file(path: str) -> bool:
    with open(path, "rb") as file:
        return is_encrypted(file.read(64))


_BY_NAMES: dict[str, Callable[..., Any]] = {
    "abs is_abs": os.path.isabs,
    "all": all,
    "any": any,
    "changed change": _changed,
    "contains": lambda items, value: value in items,
    "directory is_dir": os.path.isdir,
    "exists": os.path.exists,
    "failed failure": lambda result: bool(_result(result).get("failed")),
    "falsy": lambda value, convert_bool=False: not _truthy(value, convert_bool),
    "file is_file": os.path.isfile,
    "finished": lambda result: bool(_result(result).get("finished", True)),
    "link is_link": os.path.islink,
    "link_exists": os.path.lexists,
    "match": functools.partial(_regex, match_type="match"),
    "mount is_mount": os.path.ismount,
    "nan isnan": lambda value: isinstance(value, float) and math.isnan(value),
    "reachable": lambda result: not _result(result).get("unreachable"),
    "regex": _regex,
    "same_file is_same_file": os.path.samefile,
    "search": functools.partial(_regex, match_type="search"),
    "skipped skip": lambda result: bool(_result(result).get("skipped")),
    "started": lambda result: bool(_result(result).get("started", True)),
    "subset issubset": lambda a, b: set(a) <= set(b),
    "succeeded success successful": lambda result: not _result(result).get("failed"),
    "superset issuperset": lambda a, b: set(a) >= set(b),
    "timedout": lambda result: bool((_result(result).get("timedout") or {}).get("period")),
    "truthy": _truthy,
    "unreachable": lambda result: bool(_result(result).get("unreachable")),
    "uri": _uri,
    "url": _url,
    "urn": lambda value: _uri(value, ["urn"]),
    "vaulted_file": _vaulted_file,
    "version version_compare": versions.compare,
}
TESTS = {name: function for names, function in _BY_NAMES.items() for name in names.split()}
