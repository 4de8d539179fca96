"""Templates as playbooks have them."""

import functools
from collections.abc import Mapping
from typing import Any

from clusterctl.documents.values import Text
from clusterctl.errors import BadInput, Place
from clusterctl.templating.sandbox import Compiled, compile_expression, compile_template, tokens
from clusterctl.templating.scope import Scope


def playbook_scope(variables: Mapping[str, Any]) -> Scope:
    return Scope(variables, _render)


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text or "{#" in text


def _render(text: Text, scope: Scope) -> Any:
    return _compile(text).run(scope, text.place) if is_template(text) else str(text)


def _compile(text: Text) -> Compiled:
    source, is_lone_expression = _prepare(str(text))
    return (compile_expression if is_lone_expression else compile_template)(source, text.place)


@functools.lru_cache(maxsize=4096)
def _prepare(source: str) -> tuple[str, bool]:
    """A lone `{{ x }}` keeps its type. Inside `{{ }}` a backslash is itself, YAML having had its turn."""
    parts = tokens(source)
    pieces = []
    in_expression = False
    for kind, piece in parts:
        in_expression = kind == "variable_begin" or (in_expression and kind != "variable_end")
        pieces.append(piece.replace("\\", "\\\\") if in_expression and kind == "string" else piece)
    ends = [index for index, (kind, _) in enumerate(parts) if kind == "variable_end"]
    if ends == [len(parts) - 1] and parts[0][0] == "variable_begin":
        return "".join(pieces[1:-1]), True
    return "".join(pieces) or source, False


def check_syntax(value: Any) -> None:
    """Refuse a broken template now, before any node is touched."""
    if isinstance(value, Text) and is_template(value):
        _compile(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            check_syntax(item)


def check_condition(condition: Text | bool) -> None:
    if isinstance(condition, Text):
        _compile_condition(condition)


def _compile_condition(condition: Text) -> Compiled:
    if condition.startswith("{{"):
        return _compile(condition)
    return compile_expression(condition, condition.place)


def holds(condition: Text | bool, scope: Scope) -> bool:
    if isinstance(condition, bool):
        return condition
    value = _compile_condition(condition).run(scope, condition.place)
    if not isinstance(value, bool):
        problem = f"the condition '{condition}' gave a {type(value).__name__}, not true or false"
        raise BadInput(problem, "Compare it with something, or add '| bool'.", condition.place)
    return value


def evaluate(expression: str, scope: Scope, place: Place) -> Any:
    return compile_expression(expression, place).run(scope, place)


def render_file(source: str, file: str, scope: Scope) -> str:
    place = Place(file)
    return str(compile_template(source, place).run(scope, place))
