from pathlib import Path

import click

from clusterctl.cli import options
from clusterctl.cli.render import terminal, transfer_display
from clusterctl.service.outputs import fetch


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
    inventory = options.open_inventory(inventory_file)
    with transfer_display.Bar() as bar:
        paths = options.with_service(inventory, lambda service: fetch(service, wanted, folder, bar))
    if as_json:
        terminal.print_json({"paths": paths})
    else:
        print(*paths, sep="\n")
