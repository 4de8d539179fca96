"""Arguments written on one line: `path=/etc/motd line="two words" mode={{ mode }}`."""

import codecs
import re
from collections.abc import Collection, Iterator

from clusterctl.errors import BadInput

_PIECE = re.compile(r"""\{[{%#]|[}%#]\}|\\.|["']|[ \n]|[^{}%#\\"' \n]+|.""", re.DOTALL)
_PAIR = re.compile(r"((?:[\w.-]|\{\{.*?\}\})+)=(.*)", re.DOTALL)
_ESCAPE = re.compile(r"""\\(U[0-9a-fA-F]{8}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[\\'"abfnrtv])""")


def split_arguments(line: str, only: Collection[str] | None = None) -> tuple[dict[str, str], str]:
    """The pairs (or those whose key is in `only`), and the rest of the line with its own spacing."""
    pairs = {}
    rest = ""
    position = 0
    for start, end in _words(line):
        pair = _PAIR.fullmatch(line, start, end)
        if pair and (only is None or pair[1] in only):
            pairs[pair[1]] = _unquoted(_ESCAPE.sub(_unescaped, pair[2]))
            rest += line[position:start].removesuffix(" ")
            position = end if line[end:].strip() else len(line)
    return pairs, (rest + line[position:]).strip(" ") if pairs else line


def _words(line: str) -> Iterator[tuple[int, int]]:
    """A space within quotes or a template does not end a word."""
    start, quote, depth = 0, "", 0
    for match in _PIECE.finditer(line):
        piece = match[0]
        if piece in ('"', "'"):
            quote = "" if quote == piece else quote or piece
        elif piece in ("{{", "{%", "{#"):
            depth += 1
        elif piece in ("}}", "%}", "#}"):
            depth = max(depth - 1, 0)
        elif piece in (" ", "\n") and not quote and not depth:
            if start < match.start():
                yield start, match.start()
            start = match.end()
    if quote:
        raise BadInput(f"a {quote} in the arguments is never closed", "Close it, or give the arguments as a mapping.")
    if start < len(line):
        yield start, len(line)


def _unescaped(match: re.Match[str]) -> str:
    try:
        return codecs.decode(match[0], "unicode-escape")
    except UnicodeDecodeError:
        return match[0]


def _unquoted(value: str) -> str:
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'" and value[-2] != "\\"
    return value[1:-1] if is_quoted else value
