"""What can be wrong with a template."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import jinja2

from clusterctl.errors import BadInput, ClusterctlError, Place


class UndefinedVariable(BadInput):
    @property
    def name(self) -> str | None:
        """None if it is only an attribute or an item that is missing."""
        match = re.fullmatch(r"'(\w+)' is undefined", self.problem)
        return match[1] if match else None


class TemplateSyntax(BadInput):
    pass


class UnknownName(TemplateSyntax):
    """A filter, test or lookup that clusterctl does not have, though Ansible may."""


class Runaway(BadInput):
    """Variables unfold without bound. Unlike other errors, this one does not wait for the value to be used."""


@contextmanager
def compiling(place: Place) -> Iterator[None]:
    try:
        yield
    except jinja2.TemplateSyntaxError as error:
        raise TemplateSyntax(f"the template is not valid: {error.message}", place=within(place, error.lineno)) from None
    except AssertionError as error:  # This is how Jinja refuses options.
        raise TemplateSyntax(f"the template's options are not valid: {error}", place=place) from None
    except (RecursionError, SyntaxError):  # Python's compiler has its own limits on nesting.
        raise TemplateSyntax("the template is nested too deeply", place=place) from None
    except ValueError:
        raise TemplateSyntax("the template has a number with too many digits", place=place) from None


def within(place: Place, line: int) -> Place:
    """The place of a line of the template that starts at `place`."""
    return Place(place.file, (place.line or 1) + line - 1)


def explained(error: Exception, place: Place | None) -> ClusterctlError:
    """Whatever a running template raised, as one of our errors with a place."""
    if isinstance(error, ClusterctlError):
        error.place = error.place or place
        return error
    if isinstance(error, jinja2.UndefinedError):
        return UndefinedVariable(str(error), place=place)
    if isinstance(error, RecursionError):
        return Runaway("variables or templates are nested too deeply", "Look for one that uses itself.", place)
    if isinstance(error, MemoryError):
        return Runaway("the value would be too large for this machine's memory", "Check its counts and widths.", place)
    detail = f"there is no key {error}" if type(error) is KeyError else str(error) or type(error).__name__
    return BadInput(f"the template failed: {detail}", place=place)
