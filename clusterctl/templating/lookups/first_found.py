"""The first of several files that exists."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from clusterctl.errors import BadInput, suggest
from clusterctl.templating.filters.logic import is_on
from clusterctl.templating.markers import Broken, Undefined
from clusterctl.templating.scope import Scope
from clusterctl.templating.search import find


def first_found_lookup(
    terms: list[Any], scope: Scope, *, files: Any = (), paths: Any = (), skip: Any = False
) -> list[Any]:
    options = {"files": files, "paths": paths, "skip": skip}
    names = []
    for term in _defined(terms) if terms else [{}]:
        if isinstance(term, Mapping):
            for key in term.keys() - options.keys():
                raise BadInput(f"first_found has no option '{key}'", suggest(str(key), options))
            options |= term
            term = options["files"]
        folders = _split(options["paths"], "[,:;]") or [""]
        names += [os.path.join(folder, name) for folder in folders for name in _split(term, "[,;]")]
    subfolder = scope.get("clusterctl_lookup_folder", "")  # Only `with_first_found` has one.
    for name in names:
        if path := find(name, subfolder, scope):
            return [os.path.normpath(path)]
    if is_on(options["skip"]):
        return []
    raise BadInput(f"first_found found none of: {', '.join(names)}", "Add one of them, or give 'skip: true'.")


def _defined(value: Any) -> Iterator[Any]:
    if isinstance(value, Broken):
        value._fail_with_undefined_error()
    if isinstance(value, list | tuple):
        for item in value:
            yield from _defined(item)
    elif not isinstance(value, Undefined):
        yield value


def _split(value: Any, separators: str) -> list[str]:
    return [part for text in _defined(value) for part in re.split(separators, text) if part]
