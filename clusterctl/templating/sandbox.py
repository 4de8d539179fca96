"""Compiling and running Jinja, with its errors turned into ours."""

import functools
from collections.abc import Callable, Iterator, Mapping, MappingView
from dataclasses import dataclass
from typing import Any

import jinja2
from jinja2 import meta
from jinja2.sandbox import ImmutableSandboxedEnvironment

from clusterctl.errors import BadInput, ClusterctlError, Place, suggest
from clusterctl.templating.filters import FILTERS, GLOBALS, TESTS
from clusterctl.templating.scope import Scope, UndefinedVariable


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


class Printed(str):
    """What one `{{ }}` put into a template's output, with the value that it came from."""

    value: Any

    def __str__(self) -> str:
        return self  # Jinja calls str() on each piece, which would otherwise drop the value.


@jinja2.pass_context  # Unused, but it keeps Jinja from turning constant expressions into text while compiling.
def _print(context: object, value: Any) -> Printed:
    value = _plain(value)
    printed = Printed("" if value is None else value)
    printed.value = value
    return printed


_JINJA = ImmutableSandboxedEnvironment(
    undefined=_Undefined,
    trim_blocks=True,
    keep_trailing_newline=True,
    finalize=_print,
)
_JINJA.filters.update(FILTERS)
_JINJA.tests.update(TESTS)
_JINJA.globals.update(GLOBALS)


@dataclass(frozen=True)
class Compiled:
    names: frozenset[str]
    function: Callable[[dict[str, Any]], Any]

    def run(self, scope: Scope, place: Place) -> Any:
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


class TemplateSyntax(BadInput):
    pass


def compile_expression(source: str, place: Place) -> Compiled:
    return _compile_at(source, place, expression=True)


def compile_template(source: str, place: Place) -> Compiled:
    """Running it gives the pieces of the output."""
    return _compile_at(source, place, expression=False)


def _compile_at(source: str, place: Place, expression: bool) -> Compiled:
    try:
        return _compile(str(source), expression)
    except jinja2.TemplateSyntaxError as error:
        place = Place(place.file, (place.line or 1) + error.lineno - 1)
        raise TemplateSyntax(f"the template is not valid: {error.message}", place=place) from None
    except RecursionError:
        raise TemplateSyntax("the template is nested too deeply", place=place) from None


# Compiling costs fifty times as much as running, and every node runs the same text.
@functools.lru_cache(maxsize=4096)
def _compile(source: str, expression: bool) -> Compiled:
    function: Callable[[dict[str, Any]], Any]
    if expression:
        function = _JINJA.compile_expression(source, undefined_to_none=False)
        tree = _JINJA.parse("{{ " + source + " }}")
    else:
        function = _JINJA.from_string(source).generate
        tree = _JINJA.parse(source)
    return Compiled(frozenset(meta.find_undeclared_variables(tree)), function)


def tokens(source: str) -> list[tuple[str, str]]:
    """Jinja's (kind, text) tokens; none if the source is invalid, which compiling will then report."""
    try:
        return [(kind, text) for _, kind, text in _JINJA.lex(source)]
    except jinja2.TemplateSyntaxError:
        return []
