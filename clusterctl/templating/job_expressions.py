"""What may stand between `{{` and `}}` in a job: Jinja's expressions, and a few of Ansible's filters."""

import functools
import json
import traceback
from collections.abc import Callable, Iterator, Mapping, MappingView, Set
from dataclasses import dataclass
from typing import Any

import jinja2
from jinja2 import meta, nodes
from jinja2.environment import TemplateExpression
from jinja2.sandbox import ImmutableSandboxedEnvironment

from clusterctl.documents.spelling import unspelled
from clusterctl.errors import Place, suggest
from clusterctl.templating import env_only, quoted_numbers
from clusterctl.templating.errors import UndefinedVariable, compiling, explained
from clusterctl.templating.filters import FILTERS
from clusterctl.templating.growth import joined, require_characters, require_indent
from clusterctl.templating.markers import Undefined
from clusterctl.templating.plain import SCALARS
from clusterctl.templating.predicates import TESTS
from clusterctl.templating.quoted_numbers import as_condition
from clusterctl.templating.sandbox import BoundedEnvironment
from clusterctl.templating.watchdog import limited, unmetered


def _plain(value: Any) -> Any:
    """Ordinary lists and dicts, with nothing lazy or undefined left inside."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, jinja2.Undefined):
        value._fail_with_undefined_error()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Iterator | MappingView):
        return [_plain(item) for item in value]  # type: ignore[union-attr]
    return value


def _with_real_bools(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_real_bools(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_real_bools(item) for item in value]
    return unspelled(value)


def _characters_in(value: Any) -> int:
    if isinstance(value, str):
        return len(value)
    if isinstance(value, Mapping | list | tuple):
        return sum(map(_characters_in, value.items() if isinstance(value, Mapping) else value))
    return 1


def _on_kind(test: Any) -> Callable[..., Any]:
    return lambda value: test(unspelled(value))


def _on_spelling(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda value, *arguments, **options: function(str(value), *arguments, **options)


_GUARDS = ("default", "d", "defined", "undefined")
_TEXT_FILTERS = ("b64decode", "b64encode", "basename", "bool", "dirname", "from_json", "hash", "quote", "regex_replace")


class _Environment(BoundedEnvironment, ImmutableSandboxedEnvironment):
    concat = staticmethod(joined)


@jinja2.pass_context  # Unused, but it keeps Jinja from working out constant expressions while compiling.
def _printed(context: object, value: Any) -> Any:
    return value


def _to_json(value: Any, **options: Any) -> str:
    require_characters(_characters_in(value))
    require_indent(value, options.get("indent"))
    return json.dumps(_with_real_bools(value), **options)


@jinja2.pass_eval_context
def _tojson(context: Any, value: Any, indent: int | None = None) -> Any:
    return FILTERS["tojson"](context, _with_real_bools(value), indent)


_JINJA = _Environment(undefined=Undefined, keep_trailing_newline=True, trim_blocks=True, finalize=_printed)
_JINJA.filters.update(quoted_numbers.FILTERS)
_JINJA.filters.update({name: _on_spelling(FILTERS[name]) for name in _TEXT_FILTERS})
_JINJA.filters.update({name: FILTERS[name] for name in ("dict2items", "extract")})
_JINJA.filters["ternary"] = lambda value, *others, **named: FILTERS["ternary"](as_condition(value), *others, **named)
_JINJA.filters["to_json"] = _to_json
_JINJA.filters["tojson"] = _tojson
_JINJA.tests["version"] = _on_spelling(TESTS["version"])
_JINJA.tests.update({name: TESTS[name] for name in ("changed", "failed", "match", "search", "skipped", "succeeded")})
_JINJA.tests.update({name: _on_kind(_JINJA.tests[name]) for name in ("boolean", "false", "none", "true")})
_JINJA.globals["lookup"] = env_only.lookup


@dataclass(frozen=True)
class Compiled:
    names: frozenset[str]
    function: Callable[[dict[str, Any]], Any]
    optional: frozenset[str] = frozenset()  # Those that it gives a default, or tests with `is defined`.
    is_file: bool = False

    def run(self, scope: Mapping[str, Any], place: Place, hidden: Set[str] = frozenset()) -> Any:
        return limited(lambda: self._run(scope, place, hidden), place, place)

    def _run(self, scope: Mapping[str, Any], place: Place, hidden: Set[str]) -> Any:
        values = {}
        for name in self.names - hidden:
            try:
                if name in scope:
                    values[name] = scope[name]
            except UndefinedVariable as error:
                values[name] = Undefined(hint=error.problem)
        try:
            result = _plain(self.function(values))
            require_characters(_characters_in(result))
            return result
        except jinja2.UndefinedError as error:
            missing = [name for name in self.names if name not in values and f"'{name}'" in str(error)]
            fix = suggest(missing[0], scope.keys() - hidden) if missing else ""
            raise UndefinedVariable(str(error), f"{fix} Set it under 'vars' or with -e.".strip(), place) from None
        except Exception as error:  # A user's expression can raise anything.
            raise explained(error, _line_of(error, place) if self.is_file else place) from None


def _line_of(error: Exception, place: Place) -> Place:
    """Jinja has rewritten the traceback to name the template's lines."""
    lines = [line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == "<template>"]
    return Place(place.file, lines[-1]) if lines else place


@functools.lru_cache(maxsize=64)
def compile_file(source: str, place: Place) -> Compiled:
    """A whole template, with Jinja's statements too."""
    with compiling(place):
        tree = _JINJA.parse(source)
        return Compiled(frozenset(meta.find_undeclared_variables(tree)), _template(tree).render, is_file=True)


def _template(tree: nodes.Template) -> jinja2.Template:
    return _JINJA.from_string(quoted_numbers.ReadNumbers().visit(tree).set_environment(_JINJA))


def compile_expression(source: str, place: Place, is_condition: bool = False) -> Compiled:
    with compiling(place), unmetered():
        return _compile(str(source), is_condition)


@functools.lru_cache(maxsize=4096)
def _compile(source: str, is_condition: bool) -> Compiled:
    expression = _JINJA.parse_expression(source)
    if is_condition:
        expression = quoted_numbers.condition(expression)
    # TemplateExpression gives back what the template stores under this name.
    tree = nodes.Template([nodes.Assign(nodes.Name("result", "store"), expression, lineno=1)], lineno=1)
    tree.set_environment(_JINJA)
    guards = [each for each in tree.find_all((nodes.Filter, nodes.Test)) if each.name in _GUARDS]
    optional = frozenset(each.node.name for each in guards if isinstance(each.node, nodes.Name))
    names = frozenset(meta.find_undeclared_variables(tree))
    return Compiled(names, TemplateExpression(_template(tree), undefined_to_none=False), optional)
