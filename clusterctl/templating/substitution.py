"""Templates as jobs have them: `{{ }}` is replaced, and every other character stays as it is."""

from collections.abc import Mapping
from typing import Any

from clusterctl.documents.values import Text
from clusterctl.templating.sandbox import Compiled, TemplateSyntax, compile_expression
from clusterctl.templating.scope import Scope

_LITERAL_HELP = "For two braces that are meant as text, write {{ '{{' }}."


def job_scope(variables: Mapping[str, Any]) -> Scope:
    return Scope(variables, _substitute)


def _substitute(text: Text, scope: Scope) -> Any:
    """A lone `{{ x }}` keeps its type, so that one variable can be calculated from another."""
    pieces: list[Any] = []
    position = 0
    while (start := text.find("{{", position)) >= 0:
        expression, end = _expression_at(text, start)
        value = expression.run(scope, text.place)
        if start == 0 and end == len(text):
            return value
        pieces += [text[position:start], value]
        position = end
    return "".join(map(str, [*pieces, text[position:]]))


def _expression_at(text: Text, start: int) -> tuple[Compiled, int]:
    # The first `}}` may belong to a string or a dict inside the expression.
    problem = "'{{' is never closed"
    close = start + 1
    for _ in range(32):
        if (close := text.find("}}", close + 1)) < 0:
            break
        try:
            return compile_expression(text[start + 2 : close], text.place), close + 2
        except TemplateSyntax as error:
            problem = error.problem
    raise TemplateSyntax(problem, _LITERAL_HELP, text.place)
