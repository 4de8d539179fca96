"""Errors that are meant for people: each gives the place, the fact and the next step."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

# What compiling a user's regular expression can raise.
BAD_PATTERN = (re.error, OverflowError, RecursionError)


@dataclass(frozen=True)
class Place:
    """Where in a user's file something was written."""

    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"


class ClusterctlError(Exception):
    exit_status = 1

    def __init__(self, problem: str, fix: str = "", place: Place | str | None = None) -> None:
        super().__init__(problem)
        self.problem = problem
        self.fix = fix
        self.place = place

    def __str__(self) -> str:
        headline = f"{self.place}: {self.problem}" if self.place else self.problem
        return "\n  ".join(headline.splitlines() + self.fix.splitlines())

    def parts(self) -> Sequence["ClusterctlError"]:
        """The errors that it stands for, to be shown one by one."""
        return [self]


class BadInput(ClusterctlError):
    """The command line or one of the user's files is wrong."""

    exit_status = 2


class Unsupported(BadInput):
    """A playbook asks for what clusterctl cannot do. No `ignore_errors` or `rescue` gets past that."""


class Refused(BadInput):
    """Several things are wrong, and the user should see them all at once."""

    def __init__(self, errors: list[BadInput]) -> None:
        super().__init__("\n".join(map(str, errors)))
        self.errors = errors

    def parts(self) -> Sequence[ClusterctlError]:
        return self.errors


class NodeError(ClusterctlError):
    """Work failed on one node. The text leaves the node's name out, so that equal errors fold."""


class CouldNotRun(NodeError):
    """A task gave no result, so there is nothing for `failed_when` or `until` to judge."""


class Unreachable(NodeError):
    """There is no working connection to the node. What was in flight has an unknown outcome."""


class Gone(Unreachable):
    """Trying again cannot help."""


def suggest(word: str, known: Iterable[str]) -> str:
    """The nearest known word as a question, or all of them when none is near."""
    candidates = sorted(known)
    if nearest := get_close_matches(word.lower(), candidates, n=1):
        return f"Did you mean '{nearest[0]}'?"
    shown = ", ".join(candidates[:30]) + (", ..." if len(candidates) > 30 else "")
    return f"Choose from: {shown}." if candidates else ""
