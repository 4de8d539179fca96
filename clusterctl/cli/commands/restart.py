import sys
from functools import partial

import click

from clusterctl.cli import options
from clusterctl.cli.commands.launch import start_run
from clusterctl.runs.launch.options import RestartOptions
from clusterctl.service import launch as operation


@click.command()
@options.run_argument
@options.inventory_option
@options.settings_option
@click.option("--sync", is_flag=True, help="Read the job again, and send the code as it is now.")
@click.option("--force", is_flag=True, help="The nodes that do not answer are off: go on without proof.")
@click.option("--min-nodes", type=click.IntRange(min=1), metavar="N", help="Go on with as few as N nodes, if it must.")
@click.option("--retrain", is_flag=True, help="Run the ranks again, even if they had finished.")
@click.option("-f", "--follow", is_flag=True, help="Then follow the logs, and exit as 'wait' does.")
@options.skip_checks_option
@options.json_option
def restart(
    wanted: str | None,
    inventory_file: str | None,
    settings: dict[str, str],
    sync: bool,
    force: bool,
    min_nodes: int | None,
    retrain: bool,
    follow: bool,
    skip_checks: bool,
    as_json: bool,
) -> None:
    """Continue a stopped, failed or lost run in its working directory, without the nodes that are dead or drained.

    \b
      clusterctl restart
      clusterctl restart pretrain-gpt --sync --follow
    """
    begin = partial(operation.restart, wanted=wanted, options=RestartOptions(sync, force, settings, min_nodes, retrain))
    sys.exit(0 if start_run(options.open_inventory(inventory_file), begin, follow, as_json, skip_checks) else 1)
