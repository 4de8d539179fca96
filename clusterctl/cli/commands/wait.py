import sys

import click

from clusterctl.cli import options
from clusterctl.cli.render import run_display, terminal
from clusterctl.runs.status.view import RunState
from clusterctl.service import runs


@click.command()
@options.run_argument
@options.inventory_option
@options.json_option
def wait(wanted: str | None, inventory_file: str | None, as_json: bool) -> None:
    """Wait for a run to end. Exits 0 exactly when it succeeded.

    \b
      clusterctl launch pretrain-gpt && clusterctl wait && echo done
    """
    run = options.with_service(options.open_inventory(inventory_file), lambda service: runs.wait(service, wanted))
    if as_json:
        terminal.print_json(run.as_json())
    run_display.announce_end(run, options.follow_up)
    sys.exit(0 if run.state == RunState.SUCCEEDED else 1)
