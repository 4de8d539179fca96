"""What a module's signature cannot say about it."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Traits(NamedTuple):
    aliases: dict[str, str]
    check: bool
    diff: bool
    free_form: str | None
    secrets: tuple[str, ...]
    read_only: bool
    edits: bool


def module(
    aliases: dict[str, str] | None = None,
    check: bool = True,
    diff: bool = False,
    free_form: str | None = None,
    secrets: tuple[str, ...] = (),
    read_only: bool = False,
    edits: bool = False,
) -> Callable[[F], F]:
    """Marks a module's function. Its docstring goes into the reference: a summary, then how it differs from Ansible.

    aliases: other names of parameters, each with its proper name.
    check: without it, check mode skips the task.
    diff: whether its result can have a `diff`.
    free_form: the parameter that takes the rest of a one-line call, as in `command: make chdir=src`.
    secrets: parameters whose values are struck from the result and from messages.
    read_only: it never changes anything, so it is shown only when it has something to say.
    edits: it reads a file and writes it back, so the tasks that many nodes delegate to one must take turns.
    """

    def mark(function: F) -> F:
        function.__dict__["traits"] = Traits(aliases or {}, check, diff, free_form, secrets, read_only, edits)
        return function

    return mark
