"""Finding the paths that start with `~/` in a job's values, which no shell will expand."""

from __future__ import annotations

import re
from typing import Callable

Expand = Callable[[str], str]

# At the start, or as the value of `--flag=` or `key=`. In `host:~/x` the home is another machine's.
_ARGUMENT = re.compile(r"(?P<option>[-+\w.]+=)?(?P<value>\[?(?:\\?~)?/.*)", re.DOTALL)
_IN_A_LIST = re.compile(r"(?<![^:,\[])(\\?)(~/[^:,\]]*)")
_AT_THE_START = re.compile(r"\A(\\?)(~/.*)")


def expand_argument(word: str, expand: Expand) -> str:
    """A value without spaces may be a list of paths, as in `~/a:~/b`. A backslash before the tilde keeps it."""
    if "~/" not in word or not (match := _ARGUMENT.fullmatch(word)):
        return word
    paths = _AT_THE_START if re.search(r"\s", word) else _IN_A_LIST
    return (match["option"] or "") + paths.sub(lambda path: path[2] if path[1] else expand(path[2]), match["value"])
