"""The modules that a task can name. A function's keyword arguments are its schema."""

import functools
import importlib
import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from clusterctl.errors import BadInput, Place, suggest
from clusterctl.node.modules.schema import Traits
from clusterctl.playbook.conversion import convert
from clusterctl.playbook.module_table import COLLECTIONS, HOMES, OTHER_NAMES, python_name


@dataclass(frozen=True)
class Module:
    name: str
    function: Callable[..., Any]
    traits: Traits

    @property
    def aliases(self) -> dict[str, str]:
        return self.traits.aliases

    @property
    def runs_on_controller(self) -> bool:
        return inspect.iscoroutinefunction(self.function)

    @functools.cached_property
    def _parameters(self) -> dict[str, inspect.Parameter]:
        parameters = inspect.signature(self.function, eval_str=True).parameters
        return {name: each for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY}

    def check_names(self, given: Collection[Any], place_of: Callable[[Any], Place]) -> None:
        if not self._parameters and self.runs_on_controller:
            return  # It takes any names.
        for name in given:
            if self.aliases.get(name, name) not in self._parameters:
                fix = suggest(str(name), [*self._parameters, *self.aliases])
                raise BadInput(f"{self.name} has no parameter '{name}' in clusterctl", fix, place_of(name))
        names = {self.aliases.get(name, name) for name in given}
        for name, parameter in self._parameters.items():
            if parameter.default is parameter.empty and name not in names:
                raise BadInput(f"{self.name} needs '{name}'", place=place_of(name))

    def bind(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Arguments under their proper names, converted to the types that the function takes."""
        bound = {}
        for given, value in arguments.items():
            name = self.aliases.get(given, given)
            if name not in self._parameters:
                bound[name] = value
            elif value is not None:
                try:
                    bound[name] = convert(value, self._parameters[name].annotation)
                except ValueError as expected:
                    raise BadInput(f"'{given}' of {self.name} must be {expected}, but is '{value}'") from None
            elif self._parameters[name].default is inspect.Parameter.empty:
                raise BadInput(f"{self.name} needs '{name}', which is empty")
        return bound


def find_module(written: Any) -> Module | None:
    collection, _, name = str(written).rpartition(".")
    name = OTHER_NAMES.get(name, name)
    known = name in HOMES and collection in ("", "ansible.builtin", "ansible.legacy", COLLECTIONS.get(name))
    return module_named(name) if known else None


@functools.cache
def module_named(name: str) -> Module:
    function = getattr(importlib.import_module(HOMES[name]), python_name(name))
    return Module(name, function, function.traits)
