"""apt's one-line sources, as in sources.list."""

from __future__ import annotations

import re


def source_in(line: str) -> str | None:
    """With even spacing, and whether or not it is commented out."""
    words = re.sub(r"^\s*#", "", line).partition("#")[0].split()
    return " ".join(words) if len(words) > 1 and words[0] in ("deb", "deb-src") else None


def enabled(text: str, source: str) -> str:
    lines = text.splitlines(keepends=True)
    first = [*map(source_in, lines)].index(source)
    lines[first] = lines[first].lstrip().lstrip("#").lstrip()
    return "".join(lines)


def has(text: str, source: str, even_disabled: bool) -> bool:
    lines = (line for line in text.splitlines() if even_disabled or not line.lstrip().startswith("#"))
    return source in map(source_in, lines)


def appended(text: str, source: str) -> str:
    return text + ("\n" if text and not text.endswith("\n") else "") + source + "\n"


def without(text: str, source: str) -> str:
    return "".join(line for line in text.splitlines(keepends=True) if not has(line, source, even_disabled=False))


def file_stem(source: str) -> str:
    """From the address, less its scheme and login."""
    words = re.sub(r"\[[^]]*\]|\w+://", "", source).split()
    return "_".join(re.findall("[A-Za-z0-9]+", "".join(words[1:2]).split("@", 1)[-1]))
