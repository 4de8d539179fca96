import asyncio
import sys

import click

from clusterctl.cli import options, run_report, terminal
from clusterctl.fleet import Fleet
from clusterctl.runs.ssh.watch import await_end
from clusterctl.runs.status.view import Run


@click.command()
@options.run_argument
@options.inventory_option
@options.json_option
def wait(wanted: str | None, inventory_file: str | None, as_json: bool) -> None:
    """Wait for a run to end. Exits 0 exactly when it succeeded.

    \b
      clusterctl launch pretrain-gpt && clusterctl wait && echo done
    """

    async def until_over(fleet: Fleet) -> Run:
        run = await run_report.find_run(fleet, wanted)
        try:
            news = run_report.News(run)
            while not (run := await run_report.outwait_cut(fleet, run)).is_over:
                run = await await_end(fleet, run, news)
            return run
        except asyncio.CancelledError:
            run_report.announce_detached(run.id)
            raise

    run = options.with_fleet(options.open_inventory(inventory_file), until_over)
    if as_json:
        terminal.print_json(run.as_json())
    run_report.announce_end(run)
    sys.exit(0 if run.state == "succeeded" else 1)
