"""Lookups that only rearrange their terms."""

from typing import Any

from clusterctl.templating.scope import Scope


def list_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    return terms


def items_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    return [item for term in terms for item in (term if isinstance(term, list) else [term])]
