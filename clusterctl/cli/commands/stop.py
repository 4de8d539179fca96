import asyncio
import math

import click

from clusterctl.cli import options, run_report, terminal
from clusterctl.errors import BadInput, ClusterctlError
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.runs.ssh.stop import stop_run
from clusterctl.runs.ssh.watch import look_again
from clusterctl.runs.status.view import Run, pick
from clusterctl.units import format_duration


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
    inventory = options.open_inventory(inventory_file)

    async def end(fleet: Fleet) -> None:
        others: list[Run] = []

        def choose(runs: list[Run], wanted: str | None) -> Run:
            chosen = _choose(runs, wanted)
            others.extend(run for run in runs if run.spec["job"] == wanted and not run.is_over and run is not chosen)
            return chosen

        run = await run_report.find_run(fleet, wanted, choose)
        was_over = run.is_over
        if not was_over:
            terminal.say(f"Stopping {run.id} ...")
        # Also for a run that is over: a killed supervisor may have left processes behind.
        try:
            errors = await stop_run(fleet, run, grace, force)
        except asyncio.CancelledError:
            terminal.say(f"\nNo longer waiting. See how the stop goes on: {options.follow_up(f'status {run.id}')}")
            raise
        run = await look_again(fleet, run)
        if as_json:
            terminal.print_json(run.as_json())
        if others:
            terminal.warn(f"other runs of {wanted} go on: {', '.join(each.id for each in others)}")
        if errors:
            terminal.say(f"{run.id} may still have processes on the nodes below. {_outlook(run)}")
            raise NodesFailed(errors)
        if not run.is_over:
            raise ClusterctlError(f"someone has restarted {run.id} meanwhile", "Run 'stop' again.")
        terminal.say(
            f"{run.id} {'had already ended' if was_over else 'has ended'} ({run.state}). Nothing of it is running."
        )

    options.with_fleet(inventory, end)


def _outlook(run: Run) -> str:
    again, seconds = "Run 'stop' again when they answer.", run.fence.seconds_left
    if not run.may_be_alive:
        return again
    advice = f"{again} If you know that they are off, add --force."
    return f"They end by themselves within {format_duration(seconds)}. {advice}" if 0 < seconds < math.inf else advice


def _choose(runs: list[Run], wanted: str | None) -> Run:
    """A job's name, or none, means a run that there is something left to stop of."""
    if wanted is not None and (wanted in (run.id for run in runs) or wanted not in (run.spec["job"] for run in runs)):
        return pick(runs, wanted)
    meant = [run for run in runs if wanted in (None, run.spec["job"])]
    live = [run for run in meant if not run.is_over and run.state != "stopping"]
    if wanted is not None or len(live) <= 1:
        return pick(live or [run for run in meant if run.may_be_alive] or meant, wanted)
    if not terminal.can_ask():
        raise BadInput(f"{len(live)} runs are live", f"Name one: {', '.join(run.id for run in live)}")
    rows = [(str(number), run.id, run_report.size_text(run)) for number, run in enumerate(live, start=1)]
    terminal.print_table((), rows, terminal.err)
    with terminal.interruptible():
        number: int = click.prompt(f"Stop which (1-{len(live)})", type=click.IntRange(1, len(live)), err=True)
    return live[number - 1]
