"""Filters that take text apart or dress it up."""

import shlex
import urllib.parse
from collections.abc import Callable
from typing import Any

from clusterctl.errors import BadInput, suggest
from clusterctl.templating.growth import require_characters, require_values

_COMMENT_STYLES = {
    "plain": {"decoration": "# "},
    "erlang": {"decoration": "% "},
    "c": {"decoration": "// "},
    "cblock": {"beginning": "/*", "decoration": " * ", "end": " */"},
    "xml": {"beginning": "<!--", "decoration": " - ", "end": "-->"},
}
_COMMENT_DEFAULTS = {"newline": "\n", "beginning": "", "end": "", "prefix_count": 1, "postfix_count": 1}
_URL_PARTS = ("fragment", "hostname", "netloc", "password", "path", "port", "query", "scheme", "username")


def _comment(text: str, style: str = "plain", **options: Any) -> str:
    if style not in _COMMENT_STYLES:
        raise BadInput(f"unknown comment style '{style}'", suggest(style, _COMMENT_STYLES))
    known = [*_COMMENT_DEFAULTS, "decoration", "prefix", "postfix"]
    for name in options.keys() - known:
        raise BadInput(f"the filter 'comment' has no option '{name}'", suggest(name, known))
    given: dict[str, Any] = _COMMENT_DEFAULTS | _COMMENT_STYLES[style] | options
    newline, decoration = given["newline"], given["decoration"]
    prefix, postfix = (given.get(name, decoration.rstrip()) for name in ("prefix", "postfix"))
    *lines, last = text.split(newline)
    repeats = [(len(lines), decoration), (int(given["prefix_count"]), prefix), (int(given["postfix_count"]), postfix)]
    require_values(sum(count for count, _ in repeats))
    require_characters(sum(count * len(f"{each}{newline}") for count, each in repeats))
    return str(
        newline.join(
            [given["beginning"]] * bool(given["beginning"])
            + ["" if prefix == newline else prefix] * (int(given["prefix_count"]) if prefix else 0)
            + [decoration + line if line else decoration.rstrip() for line in lines]
            + [decoration + last]
            + [postfix] * int(given["postfix_count"])
            + [given["end"]] * bool(given["end"])
        )
    )


def _urlsplit(url: str, query: str = "") -> Any:
    if query and query not in _URL_PARTS:
        raise BadInput(f"a URL has no part '{query}'", suggest(query, _URL_PARTS))
    parts = urllib.parse.urlsplit(url)
    return getattr(parts, query) if query else {name: getattr(parts, name) for name in _URL_PARTS}


FILTERS: dict[str, Callable[..., Any]] = {
    "comment": _comment,
    "quote": lambda text: shlex.quote(text if isinstance(text, str) else "" if text is None else str(text)),
    "split": str.split,
    "urldecode": urllib.parse.unquote_plus,
    "urlsplit": _urlsplit,
}
