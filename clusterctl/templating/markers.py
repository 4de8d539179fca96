"""What an expression has in place of a value."""

import enum
from typing import NoReturn

import jinja2

from clusterctl.errors import BadInput
from clusterctl.templating.errors import Runaway, UndefinedVariable


class Omit(enum.Enum):
    OMIT = "omit"

    def __str__(self) -> str:
        return "<<Omit>>"


OMIT = Omit.OMIT


class Undefined(jinja2.ChainableUndefined, jinja2.StrictUndefined):
    """An error wherever it is used, except that `a.b.c | lower | default(1)` works."""

    __slots__ = ()

    def __repr__(self) -> NoReturn:
        self._fail_with_undefined_error()


class Broken(Undefined):
    """A variable whose template failed. It may go unused, but `default` does not cover for it."""

    __slots__ = ()


def postponed(error: BadInput) -> Undefined:
    """Jinja fetches each variable that a template names, even one in a branch that is not taken."""
    if isinstance(error, Runaway):
        raise error
    kind = Undefined if isinstance(error, UndefinedVariable) else Broken
    return kind(hint=error.problem, exc=lambda _: error)  # type: ignore[arg-type]
