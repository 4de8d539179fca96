"""Patterns that pick nodes: Ansible's (`web:&eu:!web3`, `gpu*`, `~regex`, `group[0]`), and ranges (`gpu[01-16]`)."""

import fnmatch
import ipaddress
import re
from collections.abc import Collection

from clusterctl import nodeset
from clusterctl.errors import BAD_PATTERN, BadInput, suggest

_SUBSCRIPT = re.compile(r"(.+)\[(?:(-?[0-9]{1,9})|([0-9]{1,9}):([0-9]{0,9}))\]")


def match_hosts(
    pattern: str, groups: dict[str, list[str]], others: Collection[str] = (), strict: bool = False
) -> list[str]:
    """The names, in the pattern's order. `others` match only when they are named.

    `strict` is for the command line: a word that matches nothing is an error, and `gpu[1]` is the node gpu1 if there is
    one, where a play would take the second node of the group gpu.
    """
    grouped = {name for group, names in groups.items() if group != "all" for name in names}
    groups = {"ungrouped": [name for name in groups["all"] if name not in grouped]} | groups
    known = {*groups["all"], *others}
    terms = terms_of(pattern, known)
    wanted = [term for term in terms if term[0] not in "!&"] or (["all"] if terms else [])
    names = list(dict.fromkeys(name for term in wanted for name in _matching(term, groups, known, strict)))
    for term in (term for term in terms if term[0] in "!&"):
        matched = set(_matching(term[1:], groups, known, strict))
        names = [name for name in names if (name in matched) == (term[0] == "&")]
    return names


def terms_of(pattern: str, known: set[str]) -> list[str]:
    return [term for piece in nodeset.split_terms(pattern) for term in _split_at_colons(piece, known)]


def _split_at_colons(piece: str, known: set[str]) -> list[str]:
    name = piece.lstrip("!&")
    try:
        ipaddress.ip_address(name.partition("[")[0] + "0" * ("[" in name))
    except ValueError:
        if name not in known:
            return re.findall(r"(?:\[[^\[\]]*\]|[^:])+", piece)
    return [piece]


def _matching(term: str, groups: dict[str, list[str]], known: set[str], strict: bool) -> list[str]:
    if term in known:
        return [term]
    if term in groups:
        return groups[term]
    if term.startswith("~"):
        return _by_expression(term[1:], groups)
    subscript = _SUBSCRIPT.fullmatch(term)
    if subscript and subscript[1] in groups and not (strict and _is_range_of(term, known)):
        return _slice(groups[subscript[1]], *subscript.groups()[1:])
    if subscript and re.search(r"[*?]", subscript[1]):
        return _slice(list(dict.fromkeys(_matching(subscript[1], groups, known, strict))), *subscript.groups()[1:])
    names = []
    for word in nodeset.expand(term):
        matches = [word] if word in known else groups.get(word) or _by_expression(fnmatch.translate(word), groups)
        if strict and not matches:
            raise BadInput(f"no node or group is called '{word}'", suggest(word, [*groups["all"], *groups]))
        names += matches
    return names


def _is_range_of(term: str, known: set[str]) -> bool:
    try:
        return known.issuperset(nodeset.expand(term))
    except BadInput:
        return False


def _slice(names: list[str], index: str | None, first: str | None, last: str | None) -> list[str]:
    """Both ends are part of it."""
    if index is not None:
        return [names[int(index)]] if -len(names) <= int(index) < len(names) else []
    return names[int(first or 0) : int(last) + 1 if last else None]


def _by_expression(expression: str, groups: dict[str, list[str]]) -> list[str]:
    try:
        matches = re.compile(expression).match
    except BAD_PATTERN as error:
        raise BadInput(f"'{expression}' is not a valid regular expression: {error}") from None
    return [name for group in groups if matches(group) for name in groups[group]] + list(filter(matches, groups["all"]))
