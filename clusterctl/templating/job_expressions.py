"""What may stand between `{{` and `}}` in a job: Jinja's expressions, and a few of Ansible's filters."""

import functools
from collections.abc import Callable, Iterator, Mapping, MappingView
from dataclasses import dataclass
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from clusterctl.errors import BadInput, ClusterctlError, Place, suggest
from clusterctl.templating.errors import UndefinedVariable, compiling
from clusterctl.templating.filters import FILTERS, GLOBALS, TESTS


class _Undefined(jinja2.ChainableUndefined, jinja2.StrictUndefined):
    """An error wherever it is used, except that `a.b.c | default(1)` works."""


def _plain(value: Any) -> Any:
    """Ordinary lists and dicts, with nothing lazy or undefined left inside."""
    if isinstance(value, jinja2.Undefined):
        value._fail_with_undefined_error()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Iterator | MappingView):
        return [_plain(item) for item in value]  # type: ignore[union-attr]
    return value


_JINJA = ImmutableSandboxedEnvironment(undefined=_Undefined)
_JINJA.filters.update(FILTERS)
_JINJA.tests.update(TESTS)
_JINJA.globals.update(GLOBALS)


@dataclass(frozen=True)
class Compiled:
    names: frozenset[str]
    function: Callable[[dict[str, Any]], Any]

    def run(self, scope: Mapping[str, Any], place: Place) -> Any:
        values = {}
        for name in self.names:
            try:
                if name in scope:
                    values[name] = scope[name]
            except UndefinedVariable as error:
                values[name] = _Undefined(hint=error.problem)
        try:
            return _plain(self.function(values))
        except jinja2.UndefinedError as error:
            missing = [name for name in self.names if name not in scope and f"'{name}'" in str(error)]
            fix = suggest(missing[0], scope) if missing else ""
            raise UndefinedVariable(str(error), f"{fix} Set it under 'vars' or with -e.".strip(), place) from None
        except ClusterctlError:
            raise
        except Exception as error:  # A user's expression can raise anything.
            raise BadInput(f"the template failed: {error}", place=place) from None


def compile_expression(source: str, place: Place) -> Compiled:
    with compiling(place):
        return _compile(str(source))


@functools.lru_cache(maxsize=4096)
def _compile(source: str) -> Compiled:
    function = _JINJA.compile_expression(source, undefined_to_none=False)
    return Compiled(frozenset(meta.find_undeclared_variables(_JINJA.parse("{{ " + source + " }}"))), function)
