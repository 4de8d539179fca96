"""Patterns as in .gitignore, turned into regular expressions, since nodes have no pathspec."""

import re

from pathspec import GitIgnoreSpec

from clusterctl.node.transfer.source import END_OF_NAME, Rule

_UNESCAPED_PADDING = re.compile(r"(?<!\\)((?:\\\\)*)[ \r]+\Z")
_ANY_DEPTH = re.compile(r"(^|/)\*{2,}\Z")


def rule_for(line: str) -> Rule | None:
    """For `source.marked` paths. None for a comment, a blank or a malformed pattern, which to git match nothing.

    In git a pattern speaks of an entry itself, while pathspec's also match all that is below it, so that `!folder`
    would bring back whatever was left out there. Ending both the pattern and the path with a mark prevents that.
    """
    line = _UNESCAPED_PADDING.sub(r"\1", line)
    sign = "!" if line.startswith("!") else ""
    names = line.removeprefix(sign).removesuffix("/")
    if not names or names.endswith("/") or (len(names) - len(names.rstrip("\\"))) % 2:
        return None
    marked = sign + _ANY_DEPTH.sub(r"\1**/*", names) + END_OF_NAME + ("d" if line.endswith("/") else "?")
    try:
        patterns = GitIgnoreSpec.from_lines([marked]).patterns
    except (ValueError, re.error):
        return None
    return next(((f"(?s){each.regex.pattern}", not sign) for each in patterns if each.regex), None)


def has_wildcard(line: str) -> bool:
    return bool(re.search(r"[*?[]", re.sub(r"\\.", "", line)))


def pattern_for(path: str) -> str:
    """One that names just this path, as a user would write it."""
    return re.sub(r"[*?[\\]| \Z", r"\\\g<0>", path)
