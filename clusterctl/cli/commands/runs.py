import time

import click

from clusterctl.cli import options
from clusterctl.cli.render import run_display, terminal
from clusterctl.runs.status import describe
from clusterctl.runs.status.occupancy import Waiting
from clusterctl.runs.status.view import RunStatus
from clusterctl.service.runs import list_runs_and_queue
from clusterctl.units import counted, format_duration

_MORE_REASONS = 3


@click.command()
@options.inventory_option
@options.json_option
def runs(inventory_file: str | None, as_json: bool) -> None:
    """List your runs on these nodes, newest last, and everyone's that wait in the queue.

    \b
      clusterctl runs --json
    """
    found, queue = options.with_service(options.open_inventory(inventory_file), list_runs_and_queue)
    if as_json:
        terminal.print_json({"runs": [run.as_json() for run in found], "queue": queue})
        return
    if found:
        terminal.print_table(("RUN", "STATE", "LAUNCHED", "TIME", "RANKS", "NODES"), map(_run_row, found))
    else:
        terminal.say("There are no runs. Start one with 'clusterctl launch JOB'.")
    for run in (each for each in found if each.slurm and each.waits_for):
        terminal.out.print(f"{run.id} waits: {terminal.printable(run.waits_for[0])}")
    if queue:
        terminal.out.print()
        rows = (row for place, each in enumerate(queue, start=1) for row in _queue_rows(place, each))
        terminal.print_table(("QUEUE", "RUN", "USER", "NEEDS", "WAITED", "WHY"), rows)


def _run_row(run: RunStatus) -> list[terminal.Cell]:
    return [
        run.id,
        run_display.state_text(run),
        describe.local_time(run.spec["created"]),
        describe.duration_text(run),
        str(run.world_size),
        describe.nodes_text(run),
    ]


def _queue_rows(place: int, waiting: Waiting) -> list[list[str]]:
    first, *more = waiting["waits_for"] or ["it is about to start"]
    needs = f"{waiting['nodes']} x {counted(waiting['slots'], 'slot')}"
    waited = format_duration(time.time() - waiting["since"])
    more = more if len(more) <= _MORE_REASONS else [*more[: _MORE_REASONS - 1], "..."]
    return [[str(place), waiting["id"], waiting["user"], needs, waited, first], *([*[""] * 5, each] for each in more)]
