"""Lookups among the variables."""

import fnmatch
import re
from typing import Any

from clusterctl.errors import BadInput
from clusterctl.templating.markers import Undefined
from clusterctl.templating.scope import Scope

_NO_DEFAULT: Any = object()


def vars_lookup(terms: list[Any], scope: Scope, *, default: Any = _NO_DEFAULT) -> list[Any]:
    variables = scope.view()
    values = []
    for name in terms:
        if not isinstance(name, str):
            raise BadInput(f"the lookup 'vars' needs names, but was given '{name}'")
        if name in variables:
            values.append(variables[name])
        else:
            values.append(Undefined(name=name) if default is _NO_DEFAULT or default is None else default)
    return values


def varnames_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    return [name for term in terms for name in scope if re.search(term, name)]


def inventory_hostnames_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    groups = scope["groups"]
    parts = [part.strip() for term in terms for part in term.split("," if "," in term else ":") if part.strip()]
    wanted = [part for part in parts if part[0] not in "!&"] or ["all"]
    hosts = dict.fromkeys(host for part in wanted for host in _matching(part, groups))
    for part in parts:
        if part[0] in "!&":
            members = set(_matching(part[1:], groups))
            hosts = {host: None for host in hosts if (host in members) == (part[0] == "&")}
    return list(hosts)


def _matching(pattern: str, groups: dict[str, list[str]]) -> list[str]:
    if "[" in pattern and not pattern.startswith("~"):
        raise BadInput("the lookup 'inventory_hostnames' takes no [ ] in a pattern", "Slice its result instead.")
    fits = re.compile(pattern[1:] if pattern.startswith("~") else fnmatch.translate(pattern)).match
    return [host for name in filter(fits, groups) for host in groups[name]] + list(filter(fits, groups["all"]))
