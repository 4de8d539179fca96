from typing import Any

import click

from clusterctl.cli import options, shell_completion
from clusterctl.cli.commands.play import driver, exit_unless_successful, playbook_options, sources_for
from clusterctl.cli.render import bootstrap_table, play_summary, terminal
from clusterctl.cli.render.bootstrap_display import BootstrapDisplay
from clusterctl.inventory.model import Inventory
from clusterctl.playbook.loading.sources import Sources
from clusterctl.service import bootstrap as operation


@click.command()
@click.argument("named", metavar="[INVENTORY]", required=False, shell_complete=shell_completion.files)
@playbook_options
@click.option("--force", is_flag=True, help="Go on even where a run is live.")
def bootstrap(
    named: str | None, inventory_file: str | None, as_json: bool, stream: bool, force: bool, **choices: Any
) -> None:
    """Make the nodes a training cluster. It is safe to run again.

    Its parts, as tags: before (your own scripts), base, packages (OpenMPI and pdsh), sshd, keys, storage,
    nvidia_driver, ascend, hostfiles, docker, nvidia_toolkit, environment (Python with torch and deepspeed),
    ssh_container and after. The tag peers is all that the nodes know of each other. docs/bootstrap.md lists the
    variables. The last example is for nodes with no internet.

    \b
      clusterctl bootstrap inventory.yaml
      clusterctl bootstrap --tags keys,hostfiles
      clusterctl bootstrap -e clusterctl_wheels_from=controller
    """
    if named and inventory_file and named != inventory_file:
        raise click.UsageError("Name the inventory once: as the argument, or with -i.")
    inventory = options.open_inventory(named or inventory_file)
    run_bootstrap(inventory, sources_for(**choices), as_json, stream, force)
    if not choices["check"] and not as_json:
        terminal.say(f"Next: {options.follow_up('launch pretrain-gpt --follow')}")


def run_bootstrap(
    inventory: Inventory,
    sources: Sources,
    as_json: bool = False,
    stream: bool = False,
    force: bool = False,
    remember: bool = True,
) -> None:
    """Exits unless every node was set up."""
    display = BootstrapDisplay(stream)
    play, drive = operation.load(inventory, sources, display.warn), driver(display, as_json)
    result = options.with_service(
        inventory, lambda service: operation.bootstrap(service, play, sources, force, remember, display, drive)
    )
    if not as_json:
        bootstrap_table.show(result.equipment)
    play_summary.report(result.recap, {}, result.as_json() if as_json else None)  # A slow task's own line has its time.
    exit_unless_successful(result.recap)
