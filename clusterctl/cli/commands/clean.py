import time

import click
from rich.console import Console

from clusterctl import nodeset
from clusterctl.cli import options, run_report, shell_completion, terminal
from clusterctl.errors import BadInput, ClusterctlError
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.runs.ssh.clean import Removal, measure, remove, unneeded
from clusterctl.runs.status.view import Run, pick
from clusterctl.units import counted, format_size


@click.command()
@click.argument("wanted", metavar="[RUN]...", nargs=-1, shell_complete=shell_completion.runs)
@options.inventory_option
@click.option("--older-than", metavar="TIME", callback=options.duration, help="Only runs that ended this long ago: 7d.")
@click.option("--dry-run", is_flag=True, help="Only show what would go.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@options.json_option
def clean(
    wanted: tuple[str, ...],
    inventory_file: str | None,
    older_than: float | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Remove finished runs: their records, logs and working directories, with any checkpoints in them.

    Without RUN, all finished runs, but for those with outputs that were never fetched. It shows what would go and
    asks first. A job's own 'workdir' always stays.

    \b
      clusterctl clean --older-than 30d
    """

    async def clean_up(fleet: Fleet) -> None:
        candidates = await measure(fleet, _choose(await run_report.find_runs(fleet), wanted, older_than))
        if not wanted:
            candidates = [each for each in candidates if not _is_spared(each)]
        removals = unneeded(candidates)
        for kept in (each for each in candidates if each not in removals):
            terminal.warn(f"{kept.run.id} stays, because {', '.join(sorted(kept.used_by))} uses its folder")
        if removals:
            _show(removals, terminal.err if as_json else terminal.out)
            for each in removals:
                if only_here := _only_there(each):
                    terminal.warn(f"{each.run.id} {only_here}")
        else:
            terminal.say("There is nothing to clean.")
        is_removing = bool(removals) and not dry_run and (yes or _confirm(removals))
        errors = await remove(fleet, removals) if is_removing else {}
        if as_json:
            runs = [{"id": each.run.id, "bytes": each.size, "workdirs": each.workdirs} for each in removals]
            terminal.print_json({"removed": is_removing, "runs": runs})
        if errors:
            terminal.say("Some files remain on the nodes below. Run 'clean' again later.")
            raise NodesFailed(errors)
        if removals:
            terminal.say(f"Removed {counted(len(removals), 'run')}." if is_removing else "Nothing was removed.")

    options.with_fleet(options.open_inventory(inventory_file), clean_up)


def _choose(runs: list[Run], wanted: tuple[str, ...], older_than: float | None) -> list[Run]:
    named = {run.id: run for run in (pick(runs, each) for each in wanted)}
    for run in named.values():
        if run.may_be_alive:
            raise ClusterctlError(f"{run.id} {_alive_text(run)}", _stop_text(run))
    finished = [run for run in (named.values() if wanted else runs) if run.is_over]
    if older_than is not None:
        finished = [run for run in finished if time.time() - run.last_active >= older_than]
    for run in finished:
        if run.may_be_alive:
            terminal.warn(f"{run.id} stays, because it {_alive_text(run)}. {_stop_text(run)}")
    return [run for run in finished if not run.may_be_alive]


def _alive_text(run: Run) -> str:
    if not run.is_over:
        return f"is {run.state}"
    return f"may still be running on {nodeset.fold(run.fence.silent or run.unreachable)}, or may yet go on"


def _stop_text(run: Run) -> str:
    stop = f"Stop it first: {options.follow_up(f'stop {run.id}')}"
    return stop + (" (with --force, if you know that the silent nodes are off)" if run.unreachable else "")


def _only_there(removal: Removal) -> str | None:
    if removal.unfetched:
        return f"has outputs that were never fetched: {', '.join(removal.unfetched)}"
    if removal.earlier_results:
        return f"has a result from before it trained on: {', '.join(removal.earlier_results)}"
    return None


def _is_spared(removal: Removal) -> bool:
    """Says so, too."""
    if reason := _only_there(removal):
        run = removal.run.id
        fetch = options.follow_up(f"outputs {run}" if removal.unfetched else "pull PATH FOLDER")
        remove = options.follow_up(f"clean {run}")
        terminal.warn(f"{run} stays, because it {reason}\n  To fetch: {fetch}\n  To remove it all the same: {remove}")
    return bool(reason)


def _show(removals: list[Removal], console: Console) -> None:
    terminal.print_table(
        ("RUN", "STATE", "SIZE", "NODES", "WORKING DIRECTORY"),
        (
            (
                each.run.id,
                run_report.state_text(each.run),
                format_size(each.size),
                nodeset.fold(each.run.node_views),
                ", ".join(dict.fromkeys(each.workdirs.values())) or "(none is removed)",
            )
            for each in removals
        ),
        console,
    )


def _confirm(removals: list[Removal]) -> bool:
    if not terminal.can_ask():
        raise BadInput("nothing was removed, since there is no terminal to ask on", "Add --yes to remove these.")
    size = format_size(sum(each.size for each in removals))
    with terminal.interruptible():
        return click.confirm(f"Remove {counted(len(removals), 'run')} ({size}), checkpoints included?", err=True)
