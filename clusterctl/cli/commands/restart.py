import sys

import click

from clusterctl.cli import options, run_report
from clusterctl.cli.starting import Starter
from clusterctl.fleet import Fleet
from clusterctl.runs.ssh.restart import Wishes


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

    async def go_on(fleet: Fleet) -> bool:
        run = await run_report.find_run(fleet, wanted)
        return await Starter(fleet, follow, as_json, skip_checks=skip_checks).restart(
            run, Wishes(sync, force, settings, min_nodes, retrain)
        )

    sys.exit(0 if options.with_fleet(options.open_inventory(inventory_file), go_on) else 1)
