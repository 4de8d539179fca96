"""The output of `exec`: streamed after each node's name, or collected to be folded."""

import functools
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Self

from rich.text import Text

from clusterctl import nodeset
from clusterctl.cli import terminal
from clusterctl.errors import NodeError
from clusterctl.fleet import NodesFailed
from clusterctl.units import counted

MAX_COLLECTED_BYTES = 16 * 1024 * 1024  # Of one stream of one node.
_LONGEST_LINE = 1024 * 1024
_TIMED_OUT = 124

Endings = Mapping[str, int | NodeError]


class TimedOut(NodeError):
    pass


class _Display:
    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._held: defaultdict[tuple[str, int], bytearray] = defaultdict(bytearray)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None: ...

    def receivers(self, node: str) -> tuple[Callable[[bytes], None], Callable[[bytes], None]]:
        return functools.partial(self._receive, node, 1), functools.partial(self._receive, node, 2)

    def _receive(self, node: str, stream: int, data: bytes) -> None: ...
    def finished(self, node: str) -> None: ...


class Streamed(_Display):
    """Lines are kept whole. A pipe gets the bytes as they are, and a terminal no control code but colour."""

    def _receive(self, node: str, stream: int, data: bytes) -> None:
        held = self._held[node, stream]
        held += data
        end = len(held) if len(held) > _LONGEST_LINE else held.rfind(b"\n", len(held) - len(data)) + 1
        self._print(node, stream, bytes(held[:end]))
        del held[:end]

    def finished(self, node: str) -> None:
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


class Collected(_Display):
    def __init__(self, names: list[str]) -> None:
        super().__init__(names)
        self._cut_short: set[str] = set()
        self._busy = dict.fromkeys(names)
        self._drawn = 0.0

    def __enter__(self) -> Self:
        terminal.foot.stream = sys.stderr
        self._draw()
        return self

    def __exit__(self, *exception: object) -> None:
        terminal.foot.draw(())
        if self._cut_short:
            limit = f"{MAX_COLLECTED_BYTES >> 20} MiB"
            terminal.warn(
                f"{nodeset.fold(self._cut_short)}: only the first {limit} are kept. Streamed output has no limit."
            )

    def _receive(self, node: str, stream: int, data: bytes) -> None:
        held = self._held[node, stream]
        if len(held) + len(data) > MAX_COLLECTED_BYTES:
            self._cut_short.add(node)
        held += data[: MAX_COLLECTED_BYTES - len(held)]

    def finished(self, node: str) -> None:
        del self._busy[node]
        if len(self._busy) < 10 or time.monotonic() - self._drawn > 0.1:
            self._draw()

    def _draw(self) -> None:
        self._drawn = time.monotonic()
        if terminal.err.is_terminal:
            terminal.foot.draw([f"Waiting for {nodeset.fold(self._busy)}"] if self._busy else [])

    def print_json(self, endings: Endings) -> None:
        def described(node: str, ending: int | NodeError) -> dict[str, object]:
            status = ending if isinstance(ending, int) else _TIMED_OUT if isinstance(ending, TimedOut) else None
            stdout, stderr = (self._held[node, stream].decode(errors="replace") for stream in (1, 2))
            error = None if isinstance(ending, int) else ending.problem
            return {"status": status, "stdout": stdout, "stderr": stderr, "error": error}

        terminal.print_json({"nodes": {node: described(node, ending) for node, ending in endings.items()}})

    def print_folded(self, endings: Endings) -> None:
        """The largest group first, so that the odd nodes end up by the prompt."""
        groups = defaultdict(list)
        for node in self._names:
            output = (bytes(self._held[node, 1]), bytes(self._held[node, 2]))
            if any(output) or isinstance(endings.get(node), int):
                groups[output].append(node)
        for output, nodes in sorted(groups.items(), key=lambda group: -len(group[1])):
            count = f" ({counted(len(nodes), 'node')})" if len(nodes) > 1 else ""
            terminal.out.print(Text(f"--- {nodeset.fold(nodes)}{count}{'' if any(output) else ': no output'}", "bold"))
            for data in filter(None, output):
                _write(1, _fit(1, data.removesuffix(b"\n")) + b"\n")


def report_endings(endings: Endings, names: list[str]) -> None:
    errors = {
        node: NodeError(f"exited with status {ending}") if isinstance(ending, int) else ending
        for node, ending in endings.items()
        if ending != 0
    }
    errors |= {node: NodeError("was interrupted") for node in names if node not in endings}
    if errors:
        terminal.error(NodesFailed(errors))
