"""Log records on their way out: as JSON, as plain lines for a pipe, or folded and redrawn on a terminal."""

import asyncio
import contextlib
import itertools
import json
import sys
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from operator import attrgetter

from clusterctl import nodeset
from clusterctl.cli.render import terminal
from clusterctl.node.run.logs.logfile import LINE
from clusterctl.runs.logs.folding import Fold, Folder
from clusterctl.runs.logs.merge import ProgressThinner, Record, Sink, Source
from clusterctl.runs.status.view import RunStatus

_TICK_SECONDS = 0.2
_MAX_BARS = 8
_COLOURS = (36, 32, 35, 34, 33)

_stream_of, _text_of = attrgetter("node", "rank", "part"), attrgetter("text")


@contextlib.asynccontextmanager
async def open_display(as_json: bool, fold: bool, run: RunStatus) -> AsyncIterator[Sink]:
    launcher = run.spec["launcher"]
    is_redrawn = sys.stdout.isatty() and terminal.out.is_interactive and not as_json
    display = _OnTerminal(launcher, fold) if is_redrawn else _InPipe(launcher, as_json)

    async def keep_ticking() -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            display.tick()

    async def show(records: list[Record]) -> None:
        display.show(records)

    ticking = asyncio.create_task(keep_ticking())
    try:
        yield show
    finally:
        ticking.cancel()
        display.close()


def _label(records: Sequence[Record], launcher: str) -> str:
    first = records[0]
    if len(records) == 1 and first.rank is not None:
        return f"[{first.node} rank {first.rank}]"
    nodes = first.node if len(records) == 1 else nodeset.fold(record.node for record in records)
    if first.rank is None:
        return f"[{nodes}]" if launcher == "node" and not first.part else f"[{nodes} {first.part or launcher}]"
    return f"[{nodes} ranks {nodeset.fold_numbers(record.rank or 0 for record in records)}]"


class _InPipe:
    def __init__(self, launcher: str, as_json: bool) -> None:
        self._launcher = launcher
        self._as_json = as_json
        self._thinner = ProgressThinner()

    def show(self, records: list[Record]) -> None:
        self._write(self._thinner.thin(records))

    def _write(self, records: list[Record]) -> None:
        if self._as_json:
            text = "".join(json.dumps(record.as_json()) + "\n" for record in records)
        else:
            text = terminal.printable_bytes(b"".join(map(self._labelled, itertools.groupby(records, _stream_of))))
        sys.stdout.write(text)
        sys.stdout.flush()

    def _labelled(self, group: tuple[object, Iterable[Record]]) -> bytes:
        records = list(group[1])
        label = f"{_label(records[:1], self._launcher)} ".encode()
        return label + (b"\n" + label).join(map(_text_of, records)) + b"\n"

    def tick(self) -> None:
        pass

    def close(self) -> None:
        self._write(self._thinner.rest())


class _OnTerminal:
    """The foot of the screen is redrawn. It shows unfinished bars, and lines that other ranks may still repeat."""

    def __init__(self, launcher: str, fold: bool) -> None:
        self._launcher = launcher
        self._folder = Folder() if fold else None
        self._bars: dict[Source, Record] = {}
        self._colours: dict[str, int] = {}

    def show(self, records: list[Record]) -> None:
        now = time.monotonic()
        settled: list[Fold] = []
        for record in records:
            if record.kind == LINE:
                self._bars.pop((record.node, record.rank), None)
                settled += self._folder.add(record, now) if self._folder else [Fold(0, now, [record])]
            else:
                self._bars[record.node, record.rank] = record
        self._redraw(settled)

    def tick(self) -> None:
        if self._folder and (settled := self._folder.release(time.monotonic())):
            self._redraw(settled)

    def close(self) -> None:
        settled = self._folder.release(float("inf")) if self._folder else []
        settled += [Fold(0, 0, [record]) for record in self._bars.values()]
        self._bars = {}
        self._redraw(settled)

    def _redraw(self, settled: list[Fold]) -> None:
        bars = sorted(self._bars.values(), key=lambda record: record.rank or 0)
        lines = [self._line([record]) for record in bars[:_MAX_BARS]]
        lines += [f"... and {len(bars) - _MAX_BARS} more"] if len(bars) > _MAX_BARS else []
        room = max(terminal.out.height - 2, 1)
        held = [self._line(fold.records) for fold in list(self._folder.held)[-room:]] if self._folder else []
        terminal.foot.draw([*held, *lines][-room:], above="".join(self._line(fold.records) + "\n" for fold in settled))

    def _line(self, records: Sequence[Record]) -> str:
        label = _label(records, self._launcher)
        if terminal.out.no_color:
            return f"{label} {terminal.printable(records[0].decoded)}"
        colour = self._colours.setdefault(records[0].node, _COLOURS[len(self._colours) % len(_COLOURS)])
        text = terminal.printable(records[0].decoded, keep_colour=True)
        return f"\x1b[{colour if len(records) == 1 else 1}m{label}\x1b[0m {text}\x1b[0m"
