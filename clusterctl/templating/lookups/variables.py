"""Lookups among the variables."""

import re
from contextlib import suppress
from typing import Any

from clusterctl.errors import BadInput
from clusterctl.patterns import match_hosts, terms_of
from clusterctl.templating.markers import Undefined
from clusterctl.templating.scope import Scope
from clusterctl.templating.watchdog import matched, require_quick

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
    return [name for term in terms for name in scope if matched(re.compile(term), "search", name)]


def inventory_hostnames_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    groups = {name: list(members) for name, members in scope["groups"].items()}
    pattern = ",".join(filter(None, terms)) or "all"
    for term in terms_of(pattern, set(groups["all"])):
        if regex := re.fullmatch("[!&]?~(.*)", term, re.DOTALL):
            with suppress(re.error):  # match_hosts says what is wrong with it.
                require_quick(re.compile(regex[1]), "match", *groups, *groups["all"])
    return match_hosts(pattern, groups)
