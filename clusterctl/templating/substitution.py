"""Templates as jobs have them: `{{ }}` is replaced, and every other character stays as it is."""

from collections.abc import Mapping, Set
from typing import Any

from clusterctl.documents.fields import located
from clusterctl.documents.values import Text, describe
from clusterctl.errors import BadInput
from clusterctl.templating.errors import TemplateSyntax
from clusterctl.templating.growth import joined
from clusterctl.templating.job_expressions import Compiled, compile_expression
from clusterctl.templating.lazy import View

_LITERAL_HELP = "For two braces that are meant as text, write {{ '{{' }}."

NOT_YET_KNOWN = object()


class NotYetKnown(BadInput):
    """A variable was asked for whose value is NOT_YET_KNOWN."""


class JobScope(View):
    """Variables whose values may themselves be templates, resolved when they are asked for."""

    def __init__(self, variables: Mapping[str, Any], planned: Set[str] = frozenset()) -> None:
        self._stored = variables
        self.planned = planned  # Those that are not the user's.
        self._resolving: list[str] = []
        self.asked_for: set[str] = set()

    def adding(self, **more: Any) -> "JobScope":
        wider = JobScope({**self._stored, **more}, self.planned)
        wider.asked_for = self.asked_for
        return wider

    def offering(self, **more: Any) -> "JobScope":
        """As the plan's variables are: one of the user's with the same name wins."""
        wider = self.adding(**(new := {name: value for name, value in more.items() if name not in self}))
        wider.planned = {*self.planned, *new}
        return wider

    def resolve(self, value: Any, is_condition: bool = False) -> Any:
        """In a condition, the text "false" is false beside `and` and `or`. Elsewhere `x or 'true'` has to keep it."""
        if isinstance(value, Text):
            with located(value.place):
                return _substitute(value, self, is_condition)
        if isinstance(value, dict):
            return {self._key(key): self.resolve(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.resolve(item) for item in value]
        return value

    def _key(self, written: Any) -> Any:
        key = self.resolve(written)
        if isinstance(key, dict | list):
            problem = f"the key '{written}' gives {describe(key)}"
            raise BadInput(problem, "Make it give text or a number.", written.place)
        return key

    def __getitem__(self, name: str) -> Any:
        value = self._stored[name]
        self.asked_for.add(name)
        if value is NOT_YET_KNOWN:
            fix = "It can be used in command, env, files and steps. For the home folder, write ~."
            raise NotYetKnown(f"'{name}' comes from the plan, and this setting is needed to make the plan", fix)
        if name in self._resolving:
            loop = " -> ".join([*self._resolving[self._resolving.index(name) :], name])
            raise BadInput(f"a variable is defined by itself: {loop}", place=getattr(value, "place", None))
        self._resolving.append(name)
        try:
            return self.resolve(value)
        finally:
            self._resolving.pop()


def _substitute(text: Text, scope: JobScope, is_condition: bool) -> Any:
    """A lone `{{ x }}` keeps its type, so that one variable can be calculated from another."""
    pieces: list[Any] = []
    position = 0
    while (start := text.find("{{", position)) >= 0:
        expression, end = _expression_at(text, start, is_condition)
        # The plan's variables are always set, so one that is given a default is the job's own, of the same name.
        value = expression.run(scope, text.place, hidden=scope.planned & expression.optional)
        if start == 0 and end == len(text):
            return value
        pieces += [text[position:start], value]
        position = end
    return joined(map(str, [*pieces, text[position:]]))


def _expression_at(text: Text, start: int, is_condition: bool) -> tuple[Compiled, int]:
    # The first `}}` may belong to a string or a dict inside the expression.
    problem = "'{{' is never closed"
    close = start + 1
    for _ in range(32):
        if (close := text.find("}}", close + 1)) < 0:
            break
        try:
            return compile_expression(text[start + 2 : close], text.place, is_condition), close + 2
        except TemplateSyntax as error:
            problem = error.problem
    raise TemplateSyntax(problem, _LITERAL_HELP, text.place)
