import click

from clusterctl.cli import options
from clusterctl.cli.render import terminal
from clusterctl.runs.status.describe import size_text
from clusterctl.runs.status.view import RunStatus
from clusterctl.service import stop as operation
from clusterctl.service.events import Event


@click.command()
@options.run_argument
@options.inventory_option
@click.option(
    "--grace",
    metavar="TIME",
    callback=options.duration,
    help="The time between TERM and KILL. Default: the job's stop_grace, which is 10s unless set.",
)
@click.option("--force", is_flag=True, help="The nodes that do not answer are off: take the run to have ended there.")
@options.json_option
def stop(wanted: str | None, inventory_file: str | None, grace: float | None, force: bool, as_json: bool) -> None:
    """End a run, and return when none of its processes is left. Its files stay.

    \b
      clusterctl stop pretrain-gpt --grace 2m
    """

    def show(event: Event) -> None:
        if as_json and isinstance(event, operation.Stopped):
            terminal.print_json(event.run.as_json())
        options.show_message(event)

    inventory, ask = options.open_inventory(inventory_file), _ask if terminal.can_ask() else None
    options.with_service(inventory, lambda service: operation.stop(service, wanted, grace, force, ask), show)


def _ask(live: list[RunStatus]) -> RunStatus:
    rows = [(str(number), run.id, size_text(run)) for number, run in enumerate(live, start=1)]
    terminal.print_table((), rows, terminal.err)
    with terminal.interruptible():
        number: int = click.prompt(f"Stop which (1-{len(live)})", type=click.IntRange(1, len(live)), err=True)
    return live[number - 1]
