"""Variables as expressions see them: a shallow copy whose items are resolved, and copied in turn, when first used.

So an expression pays only for what it reads, and `found.append(x)` never reaches the stored variable.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from clusterctl.templating.plain import SCALARS, plain

# Takes a stored value and the name to call it by in an error. What it gave, it gives again unchanged.
Unfold = Callable[[Any, Any], Any]


class LazyDict(dict[Any, Any]):
    __slots__ = ("_unfold",)

    def __init__(self, stored: Any, unfold: Unfold) -> None:
        super().__init__(stored)
        self._unfold = unfold

    def __getitem__(self, key: Any) -> Any:
        value = super().__getitem__(key)
        if type(value) not in SCALARS:
            value = self[key] = self._unfold(value, key)
        return value

    def __iter__(self) -> Iterator[Any]:
        return super().__iter__()  # Overriding this keeps `dict(x)` and `update(x)` from reading items directly.

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def setdefault(self, key: Any, default: Any = None) -> Any:
        super().setdefault(key, default)
        return self[key]

    def pop(self, key: Any, *default: Any) -> Any:
        return self._unfold(super().pop(key, *default), key)

    def popitem(self) -> tuple[Any, Any]:
        key, value = super().popitem()
        return key, self._unfold(value, key)

    def update(self, *others: Any, **more: Any) -> None:
        for other in (*others, more):
            alike = isinstance(other, LazyDict) and other._unfold == self._unfold
            super().update(dict.items(other) if alike else other)

    def items(self) -> Any:
        return dict(self).items()

    def values(self) -> Any:
        return dict(self).values()

    def copy(self) -> "LazyDict":
        return LazyDict(super().items(), self._unfold)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mapping) and len(self) == len(other) and dict(self) == dict(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __repr__(self) -> str:
        return repr(plain(self))


def _on_resolved_items(name: str) -> Any:
    def method(self: "LazyList", *arguments: Any, **options: Any) -> Any:
        for each in (self, *arguments):
            if isinstance(each, LazyList):
                each[:] = list(each)
        return getattr(list, name)(self, *arguments, **options)

    return method


class LazyList(list[Any]):
    __slots__ = ("_unfold",)

    def __init__(self, stored: Any, unfold: Unfold) -> None:
        super().__init__(stored)
        self._unfold = unfold

    def __getitem__(self, index: Any) -> Any:
        value = super().__getitem__(index)
        if isinstance(index, slice):
            return LazyList(value, self._unfold)
        if type(value) not in SCALARS:
            value = self[index] = self._unfold(value, index)
        return value

    def __iter__(self) -> Iterator[Any]:
        for index, value in enumerate(super().__iter__()):
            yield value if type(value) in SCALARS else self[index]

    def __reversed__(self) -> Iterator[Any]:
        return (self[index] for index in reversed(range(len(self))))

    def __add__(self, other: Any) -> Any:
        if isinstance(other, LazyList) and other._unfold == self._unfold:
            return LazyList(super().__add__(other), self._unfold)
        return [*self, *other] if isinstance(other, list) else NotImplemented

    def __radd__(self, other: Any) -> Any:
        return [*other, *self] if isinstance(other, list) else NotImplemented

    def pop(self, index: Any = -1) -> Any:
        return self._unfold(super().pop(index), index)

    def copy(self) -> "LazyList":
        return LazyList(super().copy(), self._unfold)

    def __repr__(self) -> str:
        return repr(plain(self))


for _name in ("contains", "eq", "ne", "lt", "le", "gt", "ge", "mul", "rmul"):
    setattr(LazyList, f"__{_name}__", _on_resolved_items(f"__{_name}__"))
for _name in ("count", "index", "remove", "sort"):
    setattr(LazyList, _name, _on_resolved_items(_name))


class View(Mapping[Any, Any]):
    """It has the keys of a stored mapping. Asking for them works out no value, as Mapping's own `in` would."""

    __slots__ = ("_stored",)
    _stored: Mapping[Any, Any]

    def __contains__(self, key: object) -> bool:
        return key in self._stored

    def __iter__(self) -> Iterator[Any]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)


class LazyView(View):
    """Of a mapping that is itself lazy, such as `hostvars`, and so must not be copied."""

    __slots__ = ("_seen", "_unfold")

    def __init__(self, stored: Mapping[Any, Any], unfold: Unfold) -> None:
        self._stored = stored
        self._unfold = unfold
        self._seen: dict[Any, Any] = {}

    def __getitem__(self, key: Any) -> Any:
        if key not in self._seen:
            self._seen[key] = self._unfold(self._stored[key], key)
        return self._seen[key]

    def copy(self) -> dict[Any, Any]:
        return dict(self)

    def __repr__(self) -> str:
        return repr(plain(self))


# Python's and Jinja's errors name a value's class, and to a user these are plain lists and dicts.
for _class, _name in ((LazyDict, "dict"), (LazyList, "list"), (LazyView, "dict")):
    _class.__name__, _class.__module__ = _name, "builtins"
