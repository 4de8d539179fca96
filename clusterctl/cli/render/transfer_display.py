"""What push and pull have in common: options, the progress bar and the summary."""

import re
import sys
import time
from collections import defaultdict
from typing import Any, Self

import click

from clusterctl import nodeset
from clusterctl.cli import terminal
from clusterctl.errors import ClusterctlError
from clusterctl.fleet import NodesFailed
from clusterctl.transfer.ends import Receipt, Watcher
from clusterctl.transfer.push import Report
from clusterctl.units import format_duration, format_size

_BAR_WIDTH = 30
_REDRAW_SECONDS = 0.1

exclude_option = click.option(
    "--exclude", "excluded", metavar="PATTERN", multiple=True, help="Leave out, as in .gitignore. Can be repeated."
)
checksum_option = click.option(
    "--checksum", "by_checksum", is_flag=True, help="Compare contents even where size and time are the same."
)
keep_links_option = click.option(
    "--keep-links", "keeps_links", is_flag=True, help="Copy a link that leaves SOURCE as a link, not as its content."
)


def path(ctx: click.Context, parameter: click.Parameter, value: str) -> str:
    if not value:
        raise click.BadParameter("it is empty.")
    return value


def path_on_nodes(ctx: click.Context, parameter: click.Parameter, value: str) -> str:
    """Either habit would quietly make a folder with an odd name."""
    if re.match(r"[\w.@-]+:(/|~|$)", value):
        raise click.BadParameter("give only the path, and pick nodes with --limit. For a name with ':', begin with ./")
    if value.startswith("$"):
        raise click.BadParameter("variables are not expanded on the nodes. Write '~' for the home folder.")
    return path(ctx, parameter, value)


class Bar(Watcher):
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


def conclude(report: Report, as_json: bool, is_dry: bool = False, **more: Any) -> None:
    if as_json:
        nodes = {name: _as_json(each, report.errors.get(name)) for name, each in report.receipts.items()}
        terminal.print_json({"nodes": nodes, "error": report.trouble and report.trouble.problem} | more)
    else:
        alike = defaultdict(list)
        for name, receipt in report.receipts.items():
            if name not in report.errors:
                alike[receipt.path, _in_words(receipt, is_dry)].append(name)
        terminal.print_table((), ((nodeset.fold(names), *row) for row, names in alike.items()))
    for warning in dict.fromkeys(report.warnings):
        terminal.warn(warning)
    if report.trouble:
        terminal.error(report.trouble)
    if report.errors:
        raise NodesFailed(report.errors)
    if report.trouble:
        sys.exit(1)


def _in_words(receipt: Receipt, is_dry: bool) -> str:
    if receipt.written_by:
        return f"shared storage, written once by {receipt.written_by}"
    if not receipt.changed:
        return "nothing to change"
    if is_dry:
        return f"{receipt.changed:,} would change, {format_size(receipt.received)} would travel"
    return f"{receipt.changed:,} changed, {format_size(receipt.received)} travelled"


def _as_json(receipt: Receipt, error: ClusterctlError | None) -> dict[str, Any]:
    return {
        "path": receipt.path or None,
        "changed": receipt.changed,
        "bytes": receipt.received,
        "bytes_from_peers": receipt.from_peers,
        "written_by": receipt.written_by,
        "error": error and error.problem,
    }
