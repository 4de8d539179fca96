from pathlib import Path

import click

from clusterctl.cli import options, run_report, terminal
from clusterctl.cli.render import transfer_display
from clusterctl.errors import ClusterctlError
from clusterctl.fleet import Fleet, NodesFailed
from clusterctl.runs.ssh.outputs import default_folder, gather, set_earlier_aside
from clusterctl.runs.status.view import Run


@click.command()
@options.run_argument
@click.option("--to", "folder", type=click.Path(file_okay=False, path_type=Path), help="Default: ./outputs/RUN.")
@options.inventory_option
@options.json_option
def outputs(wanted: str | None, folder: Path | None, inventory_file: str | None, as_json: bool) -> None:
    """Bring back the files that a run's job lists under 'outputs', each under a folder for its node.

    \b
      clusterctl wait && clusterctl outputs
    """

    async def fetch(fleet: Fleet) -> list[str]:
        run = await run_report.find_run(fleet, wanted)
        if not run.unreachable and not any(each["outputs"] for each in run.node_views.values()):
            fix = "List them under 'outputs' in the job. 'clusterctl pull' brings back any file."
            raise ClusterctlError(f"the job of {run.id} names no outputs", fix)
        if run.state != "succeeded":
            terminal.warn(f"{run.id} has not succeeded (it is {run.state}), so its outputs may be unfinished")
        return await gather_outputs(fleet, run, folder)

    paths = options.with_fleet(options.open_inventory(inventory_file), fetch)
    if as_json:
        terminal.print_json({"paths": paths})
    else:
        print(*paths, sep="\n")


async def gather_outputs(fleet: Fleet, run: Run, folder: Path | None = None) -> list[str]:
    """Gives their paths here."""
    if not folder and (aside := set_earlier_aside(run, default_folder(run))):
        terminal.say(f"The result that was fetched before the run trained on is now in {aside}.")
    with transfer_display.Bar() as bar:
        gathered = await gather(fleet, run, folder or default_folder(run), bar)
    for warning in gathered.warnings:
        terminal.warn(warning)
    if gathered.errors:
        raise NodesFailed(gathered.errors)
    return gathered.paths
