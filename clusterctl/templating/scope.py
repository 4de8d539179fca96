"""Variables whose values may themselves be templates, resolved when they are asked for."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from clusterctl.documents.values import Text
from clusterctl.errors import BadInput


class UndefinedVariable(BadInput):
    pass


class Scope(Mapping[str, Any]):
    """`render` is the dialect: it turns one template into its value in this scope."""

    def __init__(self, variables: Mapping[str, Any], render: Callable[[Text, "Scope"], Any]) -> None:
        self._variables = variables
        self._render = render
        self._resolving: list[str] = []
        self.asked_for: set[str] = set()

    def resolve(self, value: Any) -> Any:
        if isinstance(value, Text):
            return self._render(value, self)
        if isinstance(value, dict):
            return {self.resolve(key): self.resolve(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.resolve(item) for item in value]
        return value

    def __getitem__(self, name: str) -> Any:
        value = self._variables[name]
        self.asked_for.add(name)
        if name in self._resolving:
            loop = " -> ".join([*self._resolving[self._resolving.index(name) :], name])
            raise BadInput(f"a variable is defined by itself: {loop}", place=getattr(value, "place", None))
        self._resolving.append(name)
        try:
            return self.resolve(value)
        finally:
            self._resolving.pop()

    def __contains__(self, name: object) -> bool:
        return name in self._variables

    def __iter__(self) -> Iterator[str]:
        return iter(self._variables)

    def __len__(self) -> int:
        return len(self._variables)
