"""The modules that a task can name. A function's keyword arguments are its schema."""

import functools
import importlib
import inspect
import keyword
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from clusterctl.errors import BadInput, Place, Unsupported, suggest
from clusterctl.node.modules.schema import Traits
from clusterctl.playbook.conversion import convert
from clusterctl.playbook.module_table import COLLECTIONS, HOMES, OTHER_NAMES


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

    @property
    def free_form(self) -> str | None:
        return self.traits.free_form

    @functools.cached_property
    def _signature(self) -> inspect.Signature:
        return inspect.signature(self.function, eval_str=True)

    @functools.cached_property
    def parameters(self) -> dict[str, inspect.Parameter]:
        return {name: each for name, each in self._signature.parameters.items() if each.kind is each.KEYWORD_ONLY}

    @functools.cached_property
    def required(self) -> list[str]:
        return [name for name, each in self.parameters.items() if each.default is each.empty]

    @functools.cached_property
    def takes_any_names(self) -> bool:
        return any(each.kind is each.VAR_KEYWORD for each in self._signature.parameters.values())

    def check_names(self, given: Collection[Any], place_of: Callable[[Any], Place]) -> None:
        for name in () if self.takes_any_names else given:
            if self.aliases.get(name, name) not in self.parameters:
                fix = suggest(str(name), [*self.parameters, *self.aliases])
                fix = "Ansible has removed it too. Leave it out." if name == "warn" else fix
                raise Unsupported(f"{self.name} has no parameter '{name}' in clusterctl", fix, place_of(name))

    def check_complete(self, given: Collection[Any]) -> None:
        names = {self.aliases.get(name, name) for name in given}
        for name in self.required:
            if name not in names:
                raise BadInput(f"{self.name} needs '{name}'")

    def bind(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Arguments under their proper names, converted to the types that the function takes."""
        bound = {}
        for given, value in arguments.items():
            name = self.aliases.get(given, given)
            if name not in self.parameters:
                bound[str(name)] = value
            elif value is not None:
                try:
                    bound[str(name)] = convert(value, self.parameters[name].annotation)
                except ValueError as expected:
                    raise BadInput(f"'{given}' of {self.name} must be {expected}, but is '{value}'") from None
            elif self.parameters[name].default is inspect.Parameter.empty:
                raise BadInput(f"{self.name} needs '{name}', which is empty")
        return bound


def find_module(written: Any) -> Module | None:
    collection, _, name = str(written).rpartition(".")
    name = OTHER_NAMES.get(name, name)
    known = name in HOMES and collection in ("", "ansible.builtin", "ansible.legacy", COLLECTIONS.get(name))
    return module_named(name) if known else None


@functools.cache
def module_named(name: str) -> Module:
    function = getattr(importlib.import_module(HOMES[name]), f"{name}_" if keyword.iskeyword(name) else name)
    return Module(name, function, function.traits)
