import click
from rich.console import Console

from clusterctl import nodeset
from clusterctl.cli import options, shell_completion
from clusterctl.cli.render import run_display, terminal
from clusterctl.errors import BadInput
from clusterctl.fleet import NodesFailed
from clusterctl.service.clean import Removal, plan_removals, remove
from clusterctl.service.core import Service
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

    async def clean_up(service: Service) -> None:
        removals = await plan_removals(service, wanted, older_than)
        if removals:
            _show(removals, terminal.err if as_json else terminal.out)
            for each in removals:
                if each.at_risk:
                    terminal.warn(f"{each.run.id} {each.at_risk}")
        else:
            terminal.say("There is nothing to clean.")
        is_removing = bool(removals) and not dry_run and (yes or _confirm(removals))
        errors = await remove(service, removals) if is_removing else {}
        if as_json:
            runs = [{"id": each.run.id, "bytes": each.size, "workdirs": each.workdirs} for each in removals]
            terminal.print_json({"removed": is_removing, "runs": runs})
        if errors:
            terminal.say("Some files remain on the nodes below. Run 'clean' again later.")
            raise NodesFailed(errors)
        if removals:
            terminal.say(f"Removed {counted(len(removals), 'run')}." if is_removing else "Nothing was removed.")

    options.with_service(options.open_inventory(inventory_file), clean_up)


def _show(removals: list[Removal], console: Console) -> None:
    terminal.print_table(
        ("RUN", "STATE", "SIZE", "NODES", "WORKING DIRECTORY"),
        (
            (
                each.run.id,
                run_display.state_text(each.run),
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
