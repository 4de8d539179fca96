"""Jinja, set up as Ansible has it: values keep their types, and what is undefined passes through filters."""

import functools
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from contextvars import ContextVar
from typing import Any

import jinja2
from jinja2.nativetypes import NativeCodeGenerator
from jinja2.runtime import Context, Macro
from jinja2.utils import missing

from clusterctl.templating.effort import bounded
from clusterctl.templating.errors import UndefinedVariable, explained
from clusterctl.templating.filters import FILTERS
from clusterctl.templating.growth import joined, listed
from clusterctl.templating.lookups import call_lookup, qualified
from clusterctl.templating.markers import OMIT, Broken, Undefined, postponed
from clusterctl.templating.plain import plain
from clusterctl.templating.predicates import TESTS
from clusterctl.templating.sandbox import BoundedCodeGenerator, BoundedEnvironment
from clusterctl.templating.scope import Scope
from clusterctl.templating.watchdog import allow_for_nodes

_VARIABLES = "<variables>"  # Jinja copies a context for each include, which would resolve every variable in it.
_SCOPE: ContextVar[Scope] = ContextVar("scope")
_VIEWS = (ItemsView, KeysView, ValuesView)
_LISTS_OF_NODES = {"groups", "ansible_play_hosts", "ansible_play_hosts_all", "ansible_play_batch", "play_hosts"}
_TAKE_UNDEFINED = {"d", "default", "defined", "mandatory", "ternary", "type_debug", "undefined"}


class _Context(Context):
    def resolve_or_missing(self, key: str) -> Any:
        if key in self.vars:
            return self.vars[key]
        if key in self.parent:
            return self.parent[key]
        variables = self.parent.get(_VARIABLES)
        if variables is not None and key in variables:
            if key in _LISTS_OF_NODES:  # A template may well have a line for every pair of nodes.
                nodes = variables[key].get("all") if isinstance(variables[key], Mapping) else variables[key]
                allow_for_nodes(len(nodes) if isinstance(nodes, list) else 0)
            return variables[key]
        return _SCOPE.get().view() if key == "vars" else self.environment.globals.get(key, missing)


def as_text(value: Any) -> str:
    return "" if value is None or value is OMIT else str(value if isinstance(value, str | range) else plain(value))


def concatenate(output: Iterable[Any]) -> Any:
    """A template that prints one value and nothing more keeps that value's type. `none` prints nothing."""
    pieces = [piece for piece in output if piece is not None]
    if len(pieces) <= 1:
        return bounded(pieces[0]) if pieces else None
    return joined([piece if type(piece) is str else as_text(piece) for piece in pieces])


class _CodeGenerator(BoundedCodeGenerator, NativeCodeGenerator):
    pass


class Environment(BoundedEnvironment):
    code_generator_class = _CodeGenerator
    context_class = _Context
    concat = staticmethod(concatenate)

    def call(__self, __context: Context, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(__obj, Undefined):
            return __obj
        if not isinstance(__obj, Macro) and __obj not in (_lookup, _query):
            for argument in (*args, *kwargs.values()):
                if isinstance(argument, Undefined):
                    return argument
        result = super().call(__context, __obj, *args, **kwargs)
        return list(result) if isinstance(result, _VIEWS) else result


@jinja2.pass_context  # Unused, but it keeps Jinja from turning constant expressions into text while compiling.
def _printed(context: object, value: Any) -> Any:
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    return "" if isinstance(value, jinja2.Undefined) else value  # Jinja's own stands for a missing `else`.


def _passing_undefined_on(name: str, function: Any) -> Callable[..., Any]:
    """So `missing | int | default(1)` is 1. Iterators become lists, which can be counted and read twice."""
    stops_at = Broken if name in _TAKE_UNDEFINED else Undefined
    only_input = name in _TAKE_UNDEFINED

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        for argument in arguments[:1] if only_input else (*arguments, *options.values()):
            if isinstance(argument, stops_at):
                return argument
        try:
            result = function(*arguments, **options)
            return listed(iter(result)) if isinstance(result, (Iterator, *_VIEWS)) else result
        except (jinja2.UndefinedError, UndefinedVariable) as error:
            return postponed(explained(error, None))  # type: ignore[arg-type]

    return wrapper


def _lookup(name: str, /, *terms: Any, **options: Any) -> Any:
    return call_lookup(name, list(terms), _SCOPE.get(), options)


def _query(name: str, /, *terms: Any, **options: Any) -> Any:
    return _lookup(name, *terms, **options | {"wantlist": True})


def _now(utc: bool = False, fmt: str | None = None) -> Any:
    from datetime import UTC, datetime

    moment = datetime.now(UTC).replace(tzinfo=None) if utc else datetime.now()
    return moment.strftime(fmt) if fmt else moment


def _undef(hint: str | None = None) -> Undefined:
    return Undefined(hint=hint or "a variable that must be given a value has none")


FUNCTIONS = {"lookup": _lookup, "now": _now, "q": _query, "query": _query, "undef": _undef}

JINJA = Environment(undefined=Undefined, trim_blocks=True, finalize=_printed)
JINJA.globals.update(FUNCTIONS, omit=OMIT)
for _table, _added in ((JINJA.filters, FILTERS), (JINJA.tests, TESTS)):
    _table.update(qualified({name: _passing_undefined_on(name, each) for name, each in (_table | _added).items()}))


def run(template: jinja2.Template, scope: Scope, collect: Callable[[Any], Any] = concatenate) -> Any:
    """The result may still be lazy inside."""
    token = _SCOPE.set(scope)
    try:
        return collect(template.root_render_func(template.new_context({_VARIABLES: scope.view()}, shared=True)))
    finally:
        _SCOPE.reset(token)


def with_newlines_of(source: str, result: Any, newline: str = "\n") -> Any:
    """Text ends in at least as many newlines as its template does."""
    if not isinstance(result, str) or not source.endswith("\n"):
        return result
    wanted, there = (len(text) - len(text.rstrip("\n")) for text in (source, result))
    return result + newline * (wanted - there)
