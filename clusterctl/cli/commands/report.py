from collections.abc import Sequence
from pathlib import Path

import click
from rich.text import Text

from clusterctl.cli import options
from clusterctl.cli.render import charts, report_parts, terminal
from clusterctl.cli.render.report_page import page
from clusterctl.node.files import replacing
from clusterctl.runs.report.summary import RunSummary
from clusterctl.runs.status.failure_report import report_lines
from clusterctl.service import report as operation
from clusterctl.service.archives import inventory_for

_PLOT_ROWS = 7
_SHOWN_FAILURES = 3


@click.command()
@options.run_argument
@options.inventory_option
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Write it as one page, to this file.")
@options.json_option
def report(wanted: str | None, inventory_file: str | None, html: Path | None, as_json: bool) -> None:
    """Show how a run went: its timeline, curves, failures and use of resources, and where its time went.

    RUN may also be the folder of an archive that 'logs --save' made.

    \b
      clusterctl report pretrain-gpt --html report.html
    """
    inventory = inventory_for(wanted, lambda: options.open_inventory(inventory_file))
    summary, warnings = options.with_service(inventory, lambda service: operation.report(service, wanted))
    if html:
        with replacing(html, 0o666) as file:
            file.write(page(summary, warnings))
        terminal.say(f"Wrote {html}.")
    if as_json:
        terminal.print_json(summary.as_json())
    elif not html:
        _print(summary)
    for warning in warnings:
        terminal.warn(warning)


def _section(title: str, lines: Sequence[str] = ()) -> None:
    terminal.out.print(Text(f"\n{title}", "bold"))
    for line in lines:
        terminal.out.print(Text(line))


def _print(summary: RunSummary) -> None:
    terminal.out.print(Text.assemble((summary.run.id, "bold"), f": {report_parts.headline(summary)}"))
    width = min(terminal.out.width, 100)
    _section("Timeline")
    terminal.print_table((), report_parts.timeline_rows(summary))
    for curve in report_parts.curves(summary):
        lines = charts.plot(curve.points, width, _PLOT_ROWS)
        _section(
            curve.title,
            [*lines, (" " * lines[0].index("│") + curve.left).ljust(width - len(curve.right)) + curve.right],
        )
    _section("Where the time went", [] if summary.progress.segments else [report_parts.NO_STEPS])
    terminal.print_table((), report_parts.time_rows(summary))
    if summary.samples:
        _section("Resource use")
        terminal.print_table(*report_parts.resource_table(summary))
    for attempt, cause in list(summary.failures.items())[-_SHOWN_FAILURES:]:
        _section(f"Failure of attempt {attempt}", report_lines(cause, with_tail=True))
