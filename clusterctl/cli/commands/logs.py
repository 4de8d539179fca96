import datetime
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import click

from clusterctl.cli import options
from clusterctl.cli.render import run_display, terminal
from clusterctl.cli.render.log_display import open_display
from clusterctl.fleet import NodesFailed
from clusterctl.node.files import size_of_tree
from clusterctl.runs.logs.reader import LogQuery, checked_pattern, parse_ranks
from clusterctl.service import archives
from clusterctl.service import logs as operation
from clusterctl.service.events import Event
from clusterctl.service.runs import RunEnded
from clusterctl.units import format_size, parse_duration

T = TypeVar("T")


@click.command()
@options.run_argument
@options.inventory_option
@click.option("-f", "--follow", is_flag=True, help="Go on until the run ends. Ctrl-C leaves the run going.")
@click.option("-r", "--rank", "ranks", metavar="RANKS", multiple=True, help="Only these ranks: 0, or 0,4-7.")
@options.limit_option
@click.option("-n", "--tail", type=click.IntRange(min=0), metavar="N", help="Start with the last N lines.")
@click.option("--since", metavar="TIME", help="Only lines newer than this: 10m, or '2030-01-31 14:00'.")
@click.option("--grep", "pattern", metavar="REGEX", help="Only lines that match.")
@click.option("--no-fold", is_flag=True, help="On a terminal, show each rank's copy of a repeated line.")
@click.option("--save", is_flag=True, help="Archive the whole run on this machine, for when its nodes are gone.")
@click.option("--to", "folder", type=click.Path(file_okay=False, path_type=Path), help="The archive's folder.")
@options.json_option
def logs(
    wanted: str | None,
    inventory_file: str | None,
    follow: bool,
    ranks: tuple[str, ...],
    limit: str | None,
    tail: int | None,
    since: str | None,
    pattern: str | None,
    no_fold: bool,
    save: bool,
    folder: Path | None,
    as_json: bool,
) -> None:
    """Show a run's output, merged and labelled by node and rank.

    RUN is an id, the start of one, a job's name, or an archive's folder. The default is your newest run.

    \b
      clusterctl logs --follow
      clusterctl logs pretrain-gpt --rank 0 --grep loss --tail 20
    """
    if save or folder:
        if not save or follow or ranks or limit or tail is not None or since or pattern:
            raise click.UsageError("--save keeps all of a run, and goes with no other option than --to.")
        _save(inventory_file, wanted, folder, as_json)
        return
    age, moment = _parse_since(since)
    chosen = _parsed(parse_ranks, ",".join(ranks), "--rank") if ranks else None
    query = LogQuery(None, chosen, tail, age, moment, pattern and _parsed(checked_pattern, pattern, "--grep"))
    inventory = archives.inventory_for(wanted, lambda: options.open_inventory(inventory_file))
    display = partial(open_display, as_json, not no_fold)
    options.with_service(
        inventory, lambda service: operation.logs(service, wanted, query, limit, follow, display), show_event
    )


def show_event(event: Event) -> None:
    if isinstance(event, RunEnded):
        run_display.announce_end(event.run, options.follow_up)
    options.show_message(event)


def _save(inventory_file: str | None, wanted: str | None, folder: Path | None, as_json: bool) -> None:
    inventory = options.open_inventory(inventory_file)
    run, path, errors = options.with_service(inventory, lambda service: archives.save(service, wanted, folder))
    if as_json:
        terminal.print_json({"id": run.id, "path": str(path), "missing": list(errors)})
    else:
        print(path)
    later = "" if run.is_over else f" It is {run.state}: save it again later, to add the rest."
    terminal.say(f"Saved {format_size(size_of_tree(path))} of {run.id}.{later}")
    if errors:
        raise NodesFailed(errors)


def _parsed(parse: Callable[[str], T], text: str, flag: str) -> T:
    try:
        return parse(text)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint=flag) from None


def _parse_since(text: str | None) -> tuple[float | None, float | None]:
    """An age in seconds, or a moment."""
    if text is None:
        return None, None
    try:
        return parse_duration(text), None
    except ValueError:
        pass
    try:
        return None, datetime.datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise click.BadParameter(
            "Give an age like 10m, or a time like '2030-01-31 14:00'.", param_hint="--since"
        ) from None
