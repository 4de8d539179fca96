"""Templates as playbooks have them."""

from collections.abc import Mapping
from typing import Any

from clusterctl.documents.values import Text
from clusterctl.documents.vault import NO_PASSWORDS, Vault
from clusterctl.errors import BadInput, Place
from clusterctl.templating.compilation import check_text, compile_text
from clusterctl.templating.environment import run, with_newlines_of
from clusterctl.templating.scope import Scope, is_template
from clusterctl.templating.template_file import evaluate_file, render_file

__all__ = ["check_condition", "check_syntax", "evaluate", "holds", "is_template", "playbook_scope", "render_file"]


def playbook_scope(variables: Mapping[str, Any], vault: Vault = NO_PASSWORDS) -> Scope:
    return Scope(variables, _render, evaluate_file, vault)


def _render(text: Text, scope: Scope) -> Any:
    return with_newlines_of(text, run(compile_text(text, text.place), scope))


def check_syntax(value: Any) -> None:
    """Refuse a broken template now, before any node is touched. What is only unsupported raises UnknownName."""
    if isinstance(value, Text) and is_template(value):
        check_text(value, value.place)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            check_syntax(item)


def check_condition(condition: Text | bool) -> None:
    if isinstance(condition, Text) and not condition.startswith("{{"):
        check_text(condition, condition.place, expression=True)
    else:
        check_syntax(condition)


def holds(condition: Text | bool, scope: Scope) -> bool:
    if isinstance(condition, bool):
        return condition
    value = scope.resolve(condition) if condition.startswith("{{") else evaluate(condition, scope, condition.place)
    if not isinstance(value, bool):
        problem = f"the condition '{condition}' gave a {type(value).__name__}, not true or false"
        raise BadInput(problem, "Compare it with something, or add '| bool'.", condition.place)
    return value


def evaluate(expression: str, scope: Scope, place: Place) -> Any:
    return scope.finish(lambda: run(compile_text(expression, place, expression=True), scope), expression, place)
