"""What push and pull print: the progress bar, a dry run's changes and the summary."""

import sys
import time
from collections import defaultdict
from typing import Self

from clusterctl import nodeset
from clusterctl.cli.render import terminal
from clusterctl.service.transfer import TransferResult
from clusterctl.transfer.ends import Receipt, TransferListener
from clusterctl.units import format_duration, format_size

_BAR_WIDTH = 30
_REDRAW_SECONDS = 0.1


class Preview(TransferListener):
    def changed(self, path: str, nodes: list[str]) -> None:
        if path:
            print(f"{nodeset.fold(nodes)}: {terminal.printable('./' if path == '/' else path)}")


class Bar(TransferListener):
    """Counts the source's bytes that every node has, whether or not they had to travel."""

    def __init__(self) -> None:
        self.wants_total = terminal.err.is_terminal and not terminal.err.is_dumb_terminal and sys.stderr.isatty()
        self._total = self._done = 0
        self._began = self._drawn_at = time.monotonic()

    def __enter__(self) -> Self:
        terminal.foot.stream = sys.stderr
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        terminal.foot.draw(())
        if kind is KeyboardInterrupt:
            terminal.say("Interrupted. The same command carries on from here.")

    def expect(self, size: int) -> None:
        self._total += size
        self.advance(0)

    def advance(self, size: int) -> None:
        now = time.monotonic()
        if not self._done:
            self._began = now - _REDRAW_SECONDS
        self._done += size
        if not self.wants_total or now - self._drawn_at < _REDRAW_SECONDS:
            return
        self._drawn_at = now
        share = min(self._done / max(self._total, 1), 1)
        line = f"[{'#' * int(share * _BAR_WIDTH):-<{_BAR_WIDTH}}] {share:4.0%} of {format_size(self._total)}"
        if self._done and now - self._began > 1:
            rate = self._done / (now - self._began)
            line += f"  {format_size(rate)}/s  {format_duration((self._total - self._done) / rate)} left"
        terminal.foot.draw([line])


def print_summary(result: TransferResult) -> None:
    report = result.report
    if result.bytes_sent is not None and (relayed := sum(each.from_peers for each in report.receipts.values())):
        terminal.say(
            f"{format_size(result.bytes_sent)} left this machine, and {format_size(relayed)} went from node to node."
        )
    alike = defaultdict(list)
    for name, receipt in report.receipts.items():
        if name not in report.errors:
            alike[receipt.path, _in_words(receipt, is_dry=result.changes is not None)].append(name)
    terminal.print_table((), ((nodeset.fold(names), *row) for row, names in alike.items()))


def _in_words(receipt: Receipt, is_dry: bool) -> str:
    if receipt.written_by:
        return f"shared storage, written once by {receipt.written_by}"
    if not receipt.changed:
        return "nothing to change"
    if is_dry:
        return f"{receipt.changed:,} would change, {format_size(receipt.received)} would travel"
    return f"{receipt.changed:,} changed, {format_size(receipt.received)} travelled"
