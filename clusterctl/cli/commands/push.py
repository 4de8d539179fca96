import contextlib
import sys
from collections.abc import Callable
from typing import Any

import click

from clusterctl.cli import options, shell_completion
from clusterctl.cli.render import terminal, transfer_display
from clusterctl.fleet import NodesFailed
from clusterctl.service import transfer
from clusterctl.transfer.listing import exclusion_rules
from clusterctl.transfer.push import Request


def transfer_options(command: Callable[..., None]) -> Callable[..., None]:
    """Those that pull has too."""
    for flag, name, text in (
        ("--keep-links", "keeps_links", "Copy a link that leaves SOURCE as a link, not as its content."),
        ("--checksum", "by_checksum", "Compare contents even where size and time are the same."),
    ):
        command = click.option(flag, name, is_flag=True, help=text)(command)
    text = "Leave out, as in .gitignore. Can be repeated."
    command = click.option("--exclude", metavar="PATTERN", multiple=True, help=text)(command)
    return options.inventory_option(options.limit_option(command))


def conclude(result: transfer.TransferResult, as_json: bool) -> None:
    if as_json:
        terminal.print_json(result.as_json())
    else:
        transfer_display.print_summary(result)
    report = result.report
    for warning in dict.fromkeys(report.warnings):
        terminal.warn(warning)
    if report.trouble:
        terminal.error(report.trouble)
    if report.errors:
        raise NodesFailed(report.errors)
    if report.trouble:
        sys.exit(1)


@click.command()
@click.argument("source", shell_complete=shell_completion.files)
@click.argument("dest")
@transfer_options
@click.option(
    "--include-secrets",
    "sends_secrets",
    is_flag=True,
    help="Also send the keys, .env files and credentials in a folder.",
)
@click.option("-b", "--become", is_flag=True, help="Write as root, through sudo.")
@click.option("-n", "--dry-run", "is_dry", is_flag=True, help="Only list what would change.")
@options.json_option
def push(inventory_file: str | None, limit: str | None, exclude: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Send a file or folder to the nodes. Only what differs travels, and nothing is deleted.

    DEST is its path there. End DEST with / to put it inside that folder. Quote ~ to mean the node's home.

    \b
      clusterctl push corpus data/corpus
      clusterctl push model.pt '~/models/'
    """
    request = Request(**flags, rules=exclusion_rules(exclude))
    transfer.check_push(request)
    inventory = options.open_inventory(inventory_file)
    nodes = inventory.select(limit)
    preview = contextlib.nullcontext(None if as_json else transfer_display.Preview())
    with preview if request.is_dry else transfer_display.Bar() as watcher:
        result = options.with_service(inventory, lambda service: transfer.push(service, nodes, request, watcher))
    conclude(result, as_json)
