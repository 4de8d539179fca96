"""The modules that a task can name. A function's keyword arguments are its schema."""

import functools
import inspect
import json
import types
import typing
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Literal

from clusterctl.errors import BadInput, Place, suggest
from clusterctl.node.modules import commands, edits, facts, packages, paths
from clusterctl.playbook import actions

_TRUTHS = {
    "true": True,
    "yes": True,
    "on": True,
    "1": True,
    "false": False,
    "no": False,
    "off": False,
    "0": False,
}
_PATH_ALIASES = {"dest": "path", "name": "path"}


@dataclass(frozen=True)
class Module:
    name: str
    function: Callable[..., Any]
    aliases: dict[str, str] = field(default_factory=dict)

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


def convert(value: Any, kind: Any) -> Any:
    """Ansible's lenient conversions. The ValueError says what was expected."""
    origin, members = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        options = [member for member in members if member is not types.NoneType]
        return convert(value, type(value) if type(value) in options else options[0])
    if origin is Literal:
        if value not in members:
            raise ValueError(f"one of {', '.join(members)}")
        return value
    if origin is list:
        items = value if isinstance(value, list) else value.split(",") if isinstance(value, str) else [value]
        return [convert(item, members[0]) for item in items]
    if kind is bool:
        if str(value).lower() not in _TRUTHS:
            raise ValueError("true or false")
        return _TRUTHS[str(value).lower()]
    if kind is int:
        if not str(value).removeprefix("-").isdecimal():
            raise ValueError("a whole number")
        return int(value)
    if kind is str:
        return json.dumps(value) if isinstance(value, dict | list) else str(value)
    return value


MODULES = {
    module.name: module
    for module in (
        Module("apt", packages.apt, {"package": "name", "pkg": "name"}),
        Module("assert", actions.assert_that, {"msg": "fail_msg"}),
        Module("blockinfile", edits.blockinfile, {**_PATH_ALIASES, "content": "block"}),
        Module("command", commands.command),
        Module("copy", actions.copy),
        Module("debug", actions.debug),
        Module("fail", actions.fail),
        Module("file", paths.file, _PATH_ALIASES),
        Module("lineinfile", edits.lineinfile, {**_PATH_ALIASES, "regex": "regexp"}),
        Module("pip", packages.pip),
        Module("set_fact", actions.set_fact),
        Module("setup", facts.setup),
        Module("shell", commands.shell),
        Module("slurp", paths.slurp, {"path": "src"}),
        Module("stat", paths.stat, _PATH_ALIASES),
        Module("template", actions.template),
    )
}


def find_module(name: Any) -> Module | None:
    return MODULES.get(str(name).removeprefix("ansible.builtin.").removeprefix("ansible.legacy."))
