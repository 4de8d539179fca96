"""Templates as playbooks have them."""

import functools
from collections.abc import Mapping
from typing import Any

from clusterctl.documents.values import Text
from clusterctl.errors import BadInput, Place
from clusterctl.templating.sandbox import Compiled, Printed, compile_expression, compile_template, tokens
from clusterctl.templating.scope import Scope


def playbook_scope(variables: Mapping[str, Any]) -> Scope:
    return Scope(variables, _render)


def is_template(text: str) -> bool:
    return "{{" in text or "{%" in text or "{#" in text


def _render(text: Text, scope: Scope) -> Any:
    """A template that prints one value and nothing more keeps that value's type."""
    if not is_template(text):
        return str(text)
    pieces = _compile(text).run(scope, text.place)
    rest = ["\n"] if text.endswith("\n") else []
    if pieces and isinstance(pieces[0], Printed) and pieces[1:] in ([], rest) and not isinstance(pieces[0].value, str):
        return pieces[0].value
    return _joined(pieces)


def _joined(pieces: list[str]) -> str:
    return "".join([*pieces, ""])  # With a lone piece, `join` might hand back a Printed.


def _compile(text: Text) -> Compiled:
    return compile_template(_with_literal_backslashes(str(text)), text.place)


@functools.lru_cache(maxsize=4096)
def _with_literal_backslashes(source: str) -> str:
    """Inside `{{ }}` a backslash is itself, YAML having had its turn."""
    pieces = []
    in_expression = False
    for kind, piece in tokens(source) if "\\" in source else []:
        in_expression = kind == "variable_begin" or (in_expression and kind != "variable_end")
        pieces.append(piece.replace("\\", "\\\\") if in_expression and kind == "string" else piece)
    return "".join(pieces) or source


def check_syntax(value: Any) -> None:
    """Refuse a broken template now, before any node is touched."""
    if isinstance(value, Text) and is_template(value):
        _compile(value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            check_syntax(item)


def check_condition(condition: Text | bool) -> None:
    if isinstance(condition, Text) and not condition.startswith("{{"):
        compile_expression(condition, condition.place)
    else:
        check_syntax(condition)


def holds(condition: Text | bool, scope: Scope) -> bool:
    if isinstance(condition, bool):
        return condition
    value = _render(condition, scope) if condition.startswith("{{") else evaluate(condition, scope, condition.place)
    if not isinstance(value, bool):
        problem = f"the condition '{condition}' gave a {type(value).__name__}, not true or false"
        raise BadInput(problem, "Compare it with something, or add '| bool'.", condition.place)
    return value


def evaluate(expression: str, scope: Scope, place: Place) -> Any:
    return compile_expression(expression, place).run(scope, place)


def render_file(source: str, file: str, scope: Scope) -> str:
    place = Place(file)
    return _joined(compile_template(source, place).run(scope, place))
