import sys
from typing import Any

import click

from clusterctl.cli import options
from clusterctl.cli.render import terminal
from clusterctl.cli.render.exec_display import Streamed, Waiting, print_folded
from clusterctl.fleet import NodesFailed
from clusterctl.service.events import Event
from clusterctl.service.execute import ExecRequest, ExecResult, execute


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@options.inventory_option
@options.limit_option
@click.option("--fold", is_flag=True, help="Print equal output once, at the end, so that the odd node stands out.")
@click.option("-b", "--become", is_flag=True, help="Run it as root.")
@click.option("--become-user", metavar="USER", help="Run it as this user.")
@click.option("--timeout", metavar="DURATION", callback=options.duration, help="End it on a node after this long.")
@click.option(
    "-f", "--fanout", metavar="N", type=click.IntRange(1), help="At most this many nodes at once. Default: all."
)
@options.json_option
def exec(inventory_file: str | None, limit: str | None, fold: bool, as_json: bool, **flags: Any) -> None:  # noqa: A001
    """Run a command on the nodes. They need no Python.

    One word is a line for the shell. Several are a program and its arguments, which arrive as they are. Ctrl-C ends
    the command on every node.

    \b
      clusterctl exec --fold -- nvidia-smi -L
      clusterctl exec --become -- 'dmesg | grep -i xid'
    """
    inventory = options.open_inventory(inventory_file)
    result = ExecResult(inventory.select(limit))
    request = ExecRequest(**flags, streams=not (fold or as_json))
    display = Streamed() if request.streams else Waiting(node.name for node in result.nodes)

    def show(event: Event) -> None:
        display.show(event)
        options.show_message(event)

    try:
        with display:
            options.with_service(inventory, lambda service: execute(service, request, result), show)
    finally:
        if as_json:
            terminal.print_json(result.as_json())
        elif fold:
            print_folded(result)
        if errors := result.errors():
            terminal.error(NodesFailed(errors))
    sys.exit(1 if errors else 0)
