"""Lookups, which run on this machine. Each takes its terms and the scope, has options by keyword, and gives a list."""

import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

from clusterctl.errors import BadInput, suggest
from clusterctl.templating.errors import Runaway, UndefinedVariable, UnknownName, explained
from clusterctl.templating.markers import postponed
from clusterctl.templating.plain import plain
from clusterctl.templating.scope import Scope


def qualified(table: dict[str, Any]) -> dict[str, Any]:
    """Also by the longer names that Ansible has for its own filters, tests and lookups."""
    prefixes = ("", "ansible.builtin.", "ansible.legacy.")
    return {prefix + name: value for prefix in prefixes for name, value in table.items()}


# Each file has a function `NAME_lookup` for its names, and is imported when one is first used.
_FILES = {
    "files": "file fileglob ini template unvault",
    "filetree": "filetree",
    "first_found": "first_found",
    "loops": "dict flattened indexed_items items list nested random_choice subelements together",
    "machine": "env lines pipe",
    "password": "password",
    "sequence": "sequence",
    "url": "url",
    "variables": "inventory_hostnames varnames vars",
}
LOOKUP_NAMES = tuple(sorted(name for names in _FILES.values() for name in names.split()))
_HOMES = qualified({name: (file, name) for file, names in _FILES.items() for name in names.split()})
_HOMES |= {f"community.general.{name}": _HOMES[name] for name in ("filetree", "flattened")}

_TAKE_UNDEFINED = {"env", "first_found", "vars"}


class LookupWarning(UserWarning):
    pass


@functools.cache
def find_lookup(name: str) -> Callable[..., list[Any]] | None:
    if name not in _HOMES:
        return None
    file, short_name = _HOMES[name]
    function: Callable[..., list[Any]] = getattr(importlib.import_module(f"{__name__}.{file}"), f"{short_name}_lookup")
    return function


def run_lookup(name: str, terms: Any, scope: Scope) -> list[Any]:
    """For `with_NAME`. The terms are resolved already, except those of `first_found`."""

    def work() -> list[Any]:
        unfolded = scope.unfold(terms)
        return _run(name, unfolded if isinstance(unfolded, list) else [unfolded], scope, {})

    items: list[Any] = scope.finish(work, terms, getattr(terms, "place", None))
    return items


def call_lookup(name: str, terms: list[Any], scope: Scope, options: dict[str, Any]) -> Any:
    """For `lookup()` in a template."""
    wants_list, errors = options.pop("wantlist", False), options.pop("errors", "strict")
    if errors not in ("strict", "warn", "ignore"):
        raise BadInput(f"a lookup's 'errors' must be strict, warn or ignore, but is '{errors}'")
    try:
        found = _run(name, terms, scope, options)
    except Exception as raised:
        error = explained(raised, None)
        if isinstance(error, UndefinedVariable):
            return postponed(error)
        if errors == "strict" or isinstance(error, UnknownName | Runaway):
            raise error from None
        if errors == "warn":
            warnings.warn(f"the lookup '{name}' failed: {error.problem}", LookupWarning, stacklevel=1)
        return [] if wants_list else None
    if wants_list or not found:
        return found
    if len(found) == 1:
        return found[0]
    return ",".join(found) if all(isinstance(item, str) for item in found) else found


def _run(name: str, terms: list[Any], scope: Scope, options: dict[str, Any]) -> list[Any]:
    function = find_lookup(name)
    if function is None:
        raise UnknownName(f"the lookup '{name}' is not supported", suggest(name.rpartition(".")[2], LOOKUP_NAMES))
    known = function.__kwdefaults__ or {}
    for option in options.keys() - known.keys():
        raise UnknownName(f"the lookup '{name}' has no option '{option}'", suggest(option, known))
    if _HOMES[name][1] not in _TAKE_UNDEFINED:
        terms, options = plain(terms), plain(options)
    return function(terms, scope, **options)
