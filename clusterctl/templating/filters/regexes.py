"""Filters with regular expressions."""

import re
from collections.abc import Callable
from typing import Any

from clusterctl.templating.effort import MAX_CHARACTERS
from clusterctl.templating.growth import require_characters
from clusterctl.templating.watchdog import matched, require_quick


def compiled(pattern: str, ignorecase: bool, multiline: bool) -> re.Pattern[str]:
    return re.compile(pattern, (re.IGNORECASE if ignorecase else 0) | (re.MULTILINE if multiline else 0))


def _replace(
    value: Any = "",
    pattern: str = "",
    replacement: str = "",
    ignorecase: bool = False,
    multiline: bool = False,
    count: int = 0,
    mandatory_count: int = 0,
) -> str:
    regex, text = compiled(pattern, ignorecase, multiline), str(value)
    require_quick(regex, "search" if count == 1 else "findall", text)
    if len(text) * len(replacement) > MAX_CHARACTERS:  # Only then is it worth counting the matches first.
        rest, matches = regex.subn("", text, count=count)
        require_characters(matches * len(replacement) + replacement.count("\\") * (len(text) - len(rest)))
    text, replaced = regex.subn(replacement, text, count=count)
    if mandatory_count and replaced != mandatory_count:
        raise ValueError(f"'{pattern}' matched {replaced} times, not {mandatory_count}")
    return text


def _search(value: Any, regex: str, *groups: str, ignorecase: bool = False, multiline: bool = False) -> Any:
    wanted = list(map(_group, groups))
    match = matched(compiled(regex, ignorecase, multiline), "search", str(value))
    if match is None:
        return None
    return [match[group] for group in wanted] if wanted else match[0]


def _group(reference: str) -> int | str:
    match = re.match(r"\\(?:(\d+)|g<(\S+)>)", reference)
    if match is None:
        raise ValueError(f"regex_search takes groups as \\1 or \\g<name>, not '{reference}'")
    return int(match[1]) if match[1] else match[2]


def _findall(value: Any, regex: str, multiline: bool = False, ignorecase: bool = False) -> list[Any]:
    return list(matched(compiled(regex, ignorecase, multiline), "findall", str(value)))


def _escape(text: Any, re_type: str = "python") -> str:
    if re_type not in ("python", "posix_basic"):
        raise ValueError(f"re_type must be python or posix_basic, but is '{re_type}'")
    return re.escape(str(text)) if re_type == "python" else re.sub(r"[][.^$*\\]", r"\\\g<0>", str(text))


FILTERS: dict[str, Callable[..., Any]] = {
    "regex_escape": _escape,
    "regex_findall": _findall,
    "regex_replace": _replace,
    "regex_search": _search,
}
