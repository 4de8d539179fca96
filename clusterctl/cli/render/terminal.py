"""Results go to stdout and messages to stderr. Text from nodes and users is never markup or a control code."""

import contextlib
import json
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.text import Text

from clusterctl.errors import ClusterctlError
from clusterctl.printable import printable as printable
from clusterctl.printable import printable_bytes as printable_bytes

Cell = str | Text

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def can_ask() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """For a prompt inside `with_service`. There Ctrl-C only cancels the task, which a blocked prompt would not see."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)


class Foot:
    """Lines at the foot of the terminal that are redrawn in place, below output that stays."""

    def __init__(self) -> None:
        self.stream = sys.stdout
        self._lines: Sequence[str] = ()

    def draw(self, lines: Sequence[str], above: str = "") -> None:
        # With wrapping off, a line takes one row however long it is, so we know how far up to go.
        erase = f"\r\x1b[{len(self._lines)}A\x1b[J" if self._lines else ""
        rows = "\x1b[?7l" + "".join(f"{line}\n" for line in lines) + "\x1b[?7h" if lines else ""
        if text := erase + above + rows:
            self.stream.write(text)
            self.stream.flush()
        self._lines = lines

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        lines = self._lines
        self.draw(())
        yield
        self.draw(lines)


foot = Foot()


def tell(message: Text, is_prose: bool = False) -> None:
    """Only prose is broken between words. Anything else may hold a command, to be copied as one line."""
    with foot.lifted():
        err.print(message, soft_wrap=not (is_prose and err.is_terminal))


def say(message: str) -> None:
    tell(Text(printable(message)))


def warn(message: str) -> None:
    tell(Text.assemble(("warning: ", "yellow"), printable(message)), is_prose="\n" not in message)


def error(failure: ClusterctlError) -> None:
    for each in failure.parts():
        tell(Text.assemble(("error: ", "bold red"), printable(str(each))))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Cell]], console: Console = out) -> None:
    """Never wrapped or shortened, so that ids can be copied and columns cut."""
    for line in table_lines(headings, rows):
        console.print(line)


def table_lines(headings: Sequence[str], rows: Iterable[Sequence[Cell]]) -> list[Text]:
    table = [[Text(heading, "bold") for heading in headings]] if headings else []
    table += [[Text(printable(cell)) if isinstance(cell, str) else cell for cell in row] for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(*table, strict=True)]
    lines = [
        Text("  ").join(cell + " " * (width - cell.cell_len) for cell, width in zip(row, widths, strict=True))
        for row in table
    ]
    for line in lines:
        line.rstrip()
    return lines
