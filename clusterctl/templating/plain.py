"""From what an expression gave to ordinary data."""

import datetime
from collections.abc import Iterator, Mapping, MappingView
from typing import Any

import jinja2

from clusterctl.documents.vault import Decrypted
from clusterctl.templating.effort import EFFORT, MAX_CHARACTERS, MAX_VALUES, too_large
from clusterctl.templating.markers import OMIT

SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_CHARACTERS_A_VALUE = MAX_CHARACTERS // MAX_VALUES


def plain(value: Any) -> Any:
    """Ordinary lists and dicts with nothing lazy, undefined or omitted inside, and no `Text` to be rendered again."""
    return value if type(value) in SCALARS else _Copier().copy(value)


class _Copier:
    def __init__(self) -> None:
        self._size = 0
        # A part that occurs twice is copied once and counted twice. Keeping the original keeps its id its own.
        self._copied: dict[int, tuple[Any, Any, int]] = {}

    def copy(self, value: Any) -> Any:
        self._size += 1
        if type(value) is str or type(value) is Decrypted:
            self._size += len(value) // _CHARACTERS_A_VALUE
            return value
        if type(value) in SCALARS or value is OMIT:
            return value
        if isinstance(value, jinja2.Undefined):
            value._fail_with_undefined_error()
        if isinstance(value, str):
            return str.__str__(value)
        if isinstance(value, Mapping | list | tuple | set | frozenset | range | Iterator | MappingView):
            return self._container(value)
        if isinstance(value, int | float | datetime.date | datetime.time | datetime.timedelta):
            return value
        hint = "; call it with ()" if callable(value) else ""
        raise TypeError(f"its result is a {type(value).__name__}, which is not data{hint}")

    def _container(self, value: Any) -> Any:
        if id(value) in self._copied:
            _, copy, size = self._copied[id(value)]
            self._size += size
        else:
            before = self._size
            EFFORT.descend()
            try:
                if isinstance(value, Mapping):
                    copy = {self._key(key): item for key in value if (item := self.copy(value[key])) is not OMIT}
                else:
                    copy = [item for each in value if (item := self.copy(each)) is not OMIT]
            finally:
                EFFORT.depth -= 1
            self._copied[id(value)] = value, copy, self._size - before
        if self._size > MAX_VALUES:
            raise too_large()
        return copy

    @staticmethod
    def _key(key: Any) -> Any:
        return str.__str__(key) if isinstance(key, str) and type(key) is not Decrypted else key
