"""The comments of a YAML file, which the parser drops."""

import yaml


class Comments:
    def __init__(self, source: str) -> None:
        """The source is valid YAML. The scanner tells a comment from a `#` inside a value."""
        self._lines = source.replace("\t", " ").split("\n")
        self._content_ends: dict[int, int] = {}
        for token in yaml.scan("\n".join(self._lines), yaml.SafeLoader):
            start, end = token.start_mark, token.end_mark
            assert start and end
            for line in range(start.line, min(end.line, len(self._lines))):
                self._content_ends[line] = len(self._lines[line])
            if end.index > start.index and end.column:
                self._content_ends[end.line] = end.column

    def beside(self, line: int) -> str:
        """At the end of this line (from 1), and continued in the same column below."""
        at = last = line - 1
        if (column := self._column(at)) < 0:
            return ""
        while self._is_alone(last + 1, column):
            last += 1
        return self._text(range(at, last + 1))

    def above(self, line: int) -> str:
        """On the lines right before this one, and indented like it."""
        at = first = line - 1
        own = "".join(self._lines[at : at + 1])
        while self._is_alone(first - 1, len(own) - len(own.lstrip())):
            first -= 1
        return self._text(range(first, at))

    def _text(self, lines: range) -> str:
        return " ".join(self._lines[at][self._column(at) :].lstrip("#").strip() for at in lines).strip()

    def _column(self, at: int) -> int:
        return self._lines[at].find("#", self._content_ends.get(at, 0)) if 0 <= at < len(self._lines) else -1

    def _is_alone(self, at: int, column: int) -> bool:
        return at not in self._content_ends and self._column(at) == column
