"""Lookups that only rearrange their terms."""

import itertools
import math
import random
from collections.abc import Mapping
from typing import Any

from clusterctl.errors import BadInput
from clusterctl.templating.filters.logic import is_on
from clusterctl.templating.filters.structures import children, flatten
from clusterctl.templating.growth import require_values
from clusterctl.templating.scope import Scope


def _spread(terms: Any) -> list[Any]:
    return flatten(terms, levels=1, skip_nulls=False)


def _lists(lookup: str, terms: list[Any]) -> list[Any]:
    if not terms:
        raise BadInput(f"the lookup '{lookup}' needs at least one list")
    return terms


def list_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    return terms


def items_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    return _spread(terms)


def indexed_items_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    return list(enumerate(_spread(terms)))


def flattened_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    """The text `None` or `null` ends the list that it is in."""
    kept = itertools.takewhile(lambda term: term not in ("None", "null"), terms)
    return [item for term in kept for item in (flattened_lookup(term, scope) if isinstance(term, list) else [term])]


def dict_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    if not all(isinstance(term, Mapping) for term in terms):
        raise BadInput("the lookup 'dict' needs a mapping")
    return [{"key": key, "value": value} for term in terms for key, value in term.items()]


def nested_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    rows, *others = _lists("nested", terms)
    require_values(math.prod(map(len, terms)) * (len(terms) + 1))
    for other in others:
        rows = [_spread(pair) for pair in itertools.product(rows, other)]
    return [_spread(row) for row in rows]


def together_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    return [_spread(row) for row in itertools.zip_longest(*_lists("together", terms))]


def random_choice_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    return [random.SystemRandom().choice(terms)] if terms else []


def subelements_lookup(terms: list[Any], scope: Scope) -> list[Any]:
    parents, key, flags = [*terms, {}][:3] if len(terms) in (2, 3) else [None] * 3
    if not (isinstance(parents, list | dict) and isinstance(key, str) and isinstance(flags, dict)):
        raise BadInput("the lookup 'subelements' takes a list, a key, and perhaps {skip_missing: true}")
    if flags.keys() - {"skip_missing"}:
        raise BadInput("the lookup 'subelements' has one option: skip_missing")
    if isinstance(parents, dict):
        parents = [] if parents.get("skipped") else list(parents.values())
    path = key.split(".")
    pairs = []
    for parent in parents:
        if not (isinstance(parent, dict) and parent.get("skipped")):
            found = children(parent, path, is_on(flags.get("skip_missing", False)))
            pairs += [(_without(parent, path), child) for child in found]
    return pairs


def _without(parent: dict[str, Any], path: list[str]) -> dict[str, Any]:
    if len(path) > 1:
        return parent | {path[0]: _without(parent[path[0]], path[1:])}
    return {key: value for key, value in parent.items() if key != path[0]}
