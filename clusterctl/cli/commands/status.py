import click

from clusterctl.cli import options
from clusterctl.cli.render import run_display, terminal
from clusterctl.service.runs import find_run


@click.command()
@options.run_argument
@options.inventory_option
@options.json_option
def status(wanted: str | None, inventory_file: str | None, as_json: bool) -> None:
    """Show a run's state and, if it failed, why.

    RUN is an id, the start of one, or a job's name. The default is your newest run.

    \b
      clusterctl status pretrain-gpt
    """
    run = options.with_service(options.open_inventory(inventory_file), lambda service: find_run(service, wanted))
    if as_json:
        terminal.print_json(run.as_json())
    else:
        run_display.print_status(run, options.follow_up)
