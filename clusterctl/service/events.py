"""What an operation reports while it works. An operation's module may add events of its own."""

from collections.abc import Callable
from dataclasses import dataclass


class Event:
    pass


@dataclass(frozen=True)
class Info(Event):
    text: str


@dataclass(frozen=True)
class Warn(Event):
    text: str


Emit = Callable[[Event], None]
