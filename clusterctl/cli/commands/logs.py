import asyncio
import datetime
import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import click

from clusterctl import nodeset
from clusterctl.cli import options, run_report, terminal
from clusterctl.cli.reading import with_run
from clusterctl.cli.render.log_display import LogDisplay, open_display
from clusterctl.errors import BAD_PATTERN, BadInput
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.inventory.model import valid_name
from clusterctl.node.files import size_of_tree
from clusterctl.runs.logs.log_reader import LogQuery, LogReader
from clusterctl.runs.ssh.watch import await_end
from clusterctl.runs.status import archive
from clusterctl.runs.status.view import Run
from clusterctl.units import format_size, parse_duration

_TICK_SECONDS = 0.2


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
        options.with_fleet(options.open_inventory(inventory_file), lambda fleet: _save(fleet, wanted, folder, as_json))
        return
    age, moment = _parse_since(since)
    query = LogQuery(None, _parse_ranks(ranks), tail, age, moment, _checked(pattern))

    async def read(fleet: Fleet, run: Run) -> None:
        if query.ranks and max(query.ranks) >= max(run.world_size, run.spec["world_size"]):
            raise BadInput(f"{run.id} has no rank {max(query.ranks)}", f"It has {run_report.size_text(run)}.")
        known = {node.name: node for node in (*fleet.inventory.nodes, *run.hosts.values())}
        nodes = {node.name for node in replace(fleet.inventory, nodes=tuple(known.values())).select(limit)}
        if limit and not any(node.name in nodes for node in run.hosts.values()):
            raise BadInput(f"{run.id} has no ranks on {limit}", f"It has {run_report.size_text(run)}.")
        limited = replace(query, nodes=nodes) if limit else query
        await show_logs(fleet, run, limited, follow and not run.saved, as_json, fold=not no_fold)

    with_run(inventory_file, wanted, read)


async def _save(fleet: Fleet, wanted: str | None, folder: Path | None, as_json: bool) -> None:
    run = await run_report.find_run(fleet, wanted)
    folder = folder or archive.default_folder() / valid_name(run.id)
    errors = await archive.save(fleet, run, folder)
    if as_json:
        terminal.print_json({"id": run.id, "path": str(folder), "missing": list(errors)})
    else:
        print(folder)
    later = "" if run.is_over else f" It is {run.state}: save it again later, to add the rest."
    terminal.say(f"Saved {format_size(size_of_tree(folder))} of {run.id}.{later}")
    if errors:
        raise NodesFailed(errors)


async def show_logs(fleet: Fleet, run: Run, query: LogQuery, follow: bool, as_json: bool, fold: bool = True) -> Run:
    """Returns the run as it was last seen."""
    news, ending = run_report.News(run), None
    try:
        if follow and run.is_unplaced and not run.is_over:
            terminal.say(f"Waiting for the turn of {run.id} ...")
            run = await await_end(fleet, run, news, until=lambda run: run.is_over or not run.is_unplaced)
        ending = asyncio.create_task(await_end(fleet, run, news)) if follow else None
        with closing(open_display(as_json, fold, run.spec["launcher"])) as display:
            ticking = asyncio.create_task(_keep_ticking(display))
            reader = LogReader(fleet, run, query, display.show, terminal.warn)
            try:
                missing = await reader.read(is_live=lambda: ending is not None and not ending.done())
            finally:
                ticking.cancel()
        run = await ending if ending else run
    except asyncio.CancelledError:
        if follow and (not ending or not ending.done() or ending.cancelled()):
            run_report.announce_detached(run.id)
        raise
    finally:
        if ending:
            ending.cancel()
    if missing:
        terminal.warn(f"{nodeset.fold(missing)}: could not be read to the end, so lines are missing above")
    if follow:
        run_report.announce_end(run)
    else:
        for warning in run.warnings:
            terminal.warn(warning)
    return run


async def _keep_ticking(display: LogDisplay) -> None:
    while True:
        await asyncio.sleep(_TICK_SECONDS)
        display.tick()


def _parse_ranks(given: tuple[str, ...]) -> list[int] | None:
    try:
        return [int(rank) for rank in nodeset.expand(f"[{','.join(given)}]")] if given else None
    except (BadInput, ValueError):
        raise click.BadParameter("Give ranks like 0, or 0,4-7.", param_hint="--rank") from None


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


def _checked(pattern: str | None) -> str | None:
    try:
        re.compile(pattern or "")
    except BAD_PATTERN as error:
        raise click.BadParameter(f"It is not a regular expression: {error}.", param_hint="--grep") from None
    return pattern
