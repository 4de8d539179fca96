"""The output of `exec`: streamed after each node's name, or collected to be folded."""

import contextlib
import sys
import time
from collections import defaultdict
from collections.abc import Iterable

from rich.text import Text

from clusterctl import nodeset
from clusterctl.cli.render import terminal
from clusterctl.service.events import Event
from clusterctl.service.execute import ExecResult, NodeFinished, Output
from clusterctl.units import counted

_LONGEST_LINE = 1024 * 1024


class Streamed(contextlib.nullcontext[None]):
    """Lines are kept whole. A pipe gets the bytes as they are, and a terminal no control code but colour."""

    def __init__(self) -> None:
        super().__init__()
        self._held: defaultdict[tuple[str, int], bytearray] = defaultdict(bytearray)

    def show(self, event: Event) -> None:
        match event:
            case Output(node, stream, data):
                held = self._held[node, stream]
                held += data
                end = len(held) if len(held) > _LONGEST_LINE else held.rfind(b"\n", len(held) - len(data)) + 1
                self._print(node, stream, bytes(held[:end]))
                del held[:end]
            case NodeFinished(node):
                for stream in (1, 2):
                    self._print(node, stream, bytes(self._held.pop((node, stream), b"")))

    def _print(self, node: str, stream: int, lines: bytes) -> None:
        if lines:
            prefix = f"{node}: ".encode()
            _write(stream, prefix + _fit(stream, lines.removesuffix(b"\n")).replace(b"\n", b"\n" + prefix) + b"\n")


def _fit(stream: int, data: bytes) -> bytes:
    if not (sys.stdout if stream == 1 else sys.stderr).isatty():
        return data
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in data.decode(errors="replace").split("\n"))
    text = terminal.printable("\n".join(lines), keep_colour=True)
    return (text + "\x1b[0m" if "\x1b" in text else text).encode()


def _write(stream: int, data: bytes) -> None:
    file = sys.stdout if stream == 1 else sys.stderr
    file.flush()
    file.buffer.write(data)
    file.buffer.flush()


class Waiting:
    """Names the nodes that are still busy, while the output is being collected."""

    def __init__(self, names: Iterable[str]) -> None:
        self._busy = dict.fromkeys(names)
        self._drawn = 0.0

    def __enter__(self) -> None:
        terminal.foot.stream = sys.stderr
        self._draw()

    def __exit__(self, *exception: object) -> None:
        terminal.foot.draw(())

    def show(self, event: Event) -> None:
        if isinstance(event, NodeFinished):
            del self._busy[event.node]
            if len(self._busy) < 10 or time.monotonic() - self._drawn > 0.1:
                self._draw()

    def _draw(self) -> None:
        self._drawn = time.monotonic()
        if terminal.err.is_terminal:
            terminal.foot.draw([f"Waiting for {nodeset.fold(self._busy)}"] if self._busy else [])


def print_folded(result: ExecResult) -> None:
    """The largest group first, so that the odd nodes end up by the prompt."""
    groups = defaultdict(list)
    for name in (node.name for node in result.nodes):
        output = (bytes(result.output[name, 1]), bytes(result.output[name, 2]))
        if any(output) or isinstance(result.endings.get(name), int):
            groups[output].append(name)
    for output, nodes in sorted(groups.items(), key=lambda group: -len(group[1])):
        count = f" ({counted(len(nodes), 'node')})" if len(nodes) > 1 else ""
        terminal.out.print(Text(f"--- {nodeset.fold(nodes)}{count}{'' if any(output) else ': no output'}", "bold"))
        for data in filter(None, output):
            _write(1, _fit(1, data.removesuffix(b"\n")) + b"\n")
