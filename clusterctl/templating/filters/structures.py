"""Filters on lists and mappings."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import jinja2
import jinja2.filters

from clusterctl.errors import BadInput, suggest
from clusterctl.templating.effort import EFFORT
from clusterctl.templating.growth import require_values

_LIST_MERGES: dict[str, Callable[[list[Any], list[Any]], list[Any]]] = {
    "replace": lambda old, new: new,
    "keep": lambda old, new: old,
    "append": lambda old, new: old + new,
    "prepend": lambda old, new: new + old,
    "append_rp": lambda old, new: [item for item in old if item not in new] + new,
    "prepend_rp": lambda old, new: new + [item for item in old if item not in new],
}


def _mapping(value: Any, user: str) -> Mapping[Any, Any]:
    if isinstance(value, jinja2.Undefined):
        value._fail_with_undefined_error()
    if not isinstance(value, Mapping):
        raise TypeError(f"{user} needs a mapping, but was given a {type(value).__name__}")
    return value


def _combine(*terms: Any, recursive: bool = False, list_merge: str = "replace") -> Any:
    if list_merge not in _LIST_MERGES:
        raise BadInput(f"unknown list_merge '{list_merge}'", suggest(list_merge, _LIST_MERGES))

    def merge(old: Any, new: Any) -> Any:
        if not old or (list_merge != "replace" and old == new):
            return new.copy()
        merged = old.copy()
        merged.update(new)
        for key in new.keys() & old.keys() if recursive or list_merge != "replace" else ():
            if recursive and isinstance(old[key], Mapping) and isinstance(new[key], Mapping):
                merged[key] = merge(old[key], new[key])
            elif isinstance(old[key], list) and isinstance(new[key], list):
                merged[key] = _LIST_MERGES[list_merge](old[key], new[key])
        return merged

    mappings = flatten(terms, levels=1)
    if len(mappings) == 1:
        return mappings[0]
    combined: Any = {}
    for mapping in reversed(mappings):
        combined = merge(_mapping(mapping, "combine"), combined)
    return combined


def _dict2items(mapping: Any, key_name: str = "key", value_name: str = "value") -> list[dict[str, Any]]:
    return [{key_name: key, value_name: value} for key, value in _mapping(mapping, "dict2items").items()]


def _items2dict(items: Any, key_name: str = "key", value_name: str = "value") -> dict[Any, Any]:
    return {_mapping(item, "items2dict")[key_name]: item[value_name] for item in items}


@jinja2.pass_environment
def _extract(environment: jinja2.Environment, key: Any, container: Any, morekeys: Any = None) -> Any:
    deeper = [] if morekeys is None else morekeys if isinstance(morekeys, list) else [morekeys]
    for step in [key, *deeper]:
        container = environment.getitem(container, step)
    return container


def flatten(items: Any, levels: int | None = None, skip_nulls: bool = True) -> list[Any]:
    flat = []
    EFFORT.descend()
    try:
        for item in items:
            if isinstance(item, list | tuple | range) and (levels is None or levels >= 1):
                flat += flatten(item, None if levels is None else int(levels) - 1, skip_nulls)
            elif not (skip_nulls and item in (None, "None", "null")):
                flat.append(item)
    finally:
        EFFORT.depth -= 1
    return flat


def _subelements(parents: Any, subelements: Any, skip_missing: bool = False) -> list[tuple[Any, Any]]:
    path = subelements.split(".") if isinstance(subelements, str) else subelements
    parents = parents.values() if isinstance(parents, Mapping) else parents
    return [(parent, child) for parent in parents for child in children(parent, path, skip_missing)]


def children(parent: Any, path: list[str], skip_missing: bool) -> list[Any]:
    for key in path:
        if key not in _mapping(parent, "subelements"):
            if skip_missing:
                return []
            raise BadInput(f"subelements met an item with no '{key}'", "Add it, or set skip_missing.")
        parent = parent[key]
    if not isinstance(parent, list):
        raise TypeError(f"subelements needs a list under '{'.'.join(path)}'")
    return parent


def _rekey_on_member(data: Any, key: Any, duplicates: str = "error") -> dict[Any, Any]:
    if duplicates not in ("error", "overwrite"):
        raise ValueError(f"'duplicates' must be error or overwrite, but is '{duplicates}'")
    rekeyed = {}
    for item in data.values() if isinstance(data, Mapping) else data:
        if _mapping(item, "rekey_on_member")[key] in rekeyed and duplicates == "error":
            raise ValueError(f"two items have the same '{key}'")
        rekeyed[item[key]] = item
    return rekeyed


def _distinct(items: Iterable[Any]) -> list[Any]:
    items = list(items)
    try:
        return list(dict.fromkeys(items))
    except TypeError:
        return [item for index, item in enumerate(items) if item not in items[:index]]


@jinja2.pass_environment
def _unique(environment: jinja2.Environment, items: Any, case_sensitive: Any = None, attribute: Any = None) -> Any:
    try:
        return list(jinja2.filters.sync_do_unique(environment, items, bool(case_sensitive), attribute))
    except TypeError:
        if case_sensitive is False or attribute:
            raise
        return _distinct(items)


def _sifted(items: Any, others: Any, keep: bool) -> list[Any]:
    try:
        members = set(others)
        return [item for item in dict.fromkeys(items) if (item in members) == keep]
    except TypeError:
        return [item for item in _distinct(items) if (item in others) == keep]


def _as_sets(operation: str, in_order: Callable[[Any, Any], list[Any]]) -> Callable[[Any, Any], list[Any]]:
    """Ansible's results come in the order of Python's sets: fixed for numbers, and by chance for text."""

    def apply(a: Any, b: Any) -> list[Any]:
        numbers = all(isinstance(item, int | float) for item in itertools.chain(a, b))
        return list(getattr(set(a), operation)(set(b))) if numbers else in_order(a, b)

    return apply


def _arranged(arrange: Callable[..., Any], count: Callable[[int, int], int]) -> Callable[..., Any]:
    def apply(items: Any, r: int | None = None) -> Any:
        items = list(items)
        r = len(items) if r is None else r
        require_values(r)
        require_values(count(len(items), r) * (r + 1))
        return arrange(items, r)

    return apply


def _product(*lists: Any, repeat: int = 1) -> Any:
    factors = list(map(list, lists))
    require_values(width := len(factors) * repeat)
    require_values(math.prod(map(len, factors)) ** min(repeat, 64) * (width + 1))
    return itertools.product(*factors, repeat=repeat)


FILTERS: dict[str, Callable[..., Any]] = {
    "combinations": _arranged(itertools.combinations, math.comb),
    "combine": _combine,
    "dict2items": _dict2items,
    "difference": _as_sets("difference", lambda a, b: _sifted(a, b, keep=False)),
    "extract": _extract,
    "flatten": flatten,
    "intersect": _as_sets("intersection", lambda a, b: _sifted(a, b, keep=True)),
    "items2dict": _items2dict,
    "permutations": _arranged(itertools.permutations, math.perm),
    "product": _product,
    "rekey_on_member": _rekey_on_member,
    "subelements": _subelements,
    "symmetric_difference": _as_sets("symmetric_difference", lambda a, b: _sifted(a, b, False) + _sifted(b, a, False)),
    "union": _as_sets("union", lambda a, b: _distinct([*a, *b])),
    "unique": _unique,
    "zip": lambda *lists, strict=False: zip(*lists, strict=strict),
    "zip_longest": lambda *lists, fillvalue=None: itertools.zip_longest(*lists, fillvalue=fillvalue),
}
