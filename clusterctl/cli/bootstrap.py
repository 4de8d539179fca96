from typing import Any

import click

from clusterctl import shipped
from clusterctl.cli import options, terminal
from clusterctl.cli.play import playbook_options, run_playbook
from clusterctl.inventory.loading import remember

PLAYBOOK = shipped.PLAYBOOKS / "bootstrap.yml"


@click.command()
@click.argument("named", metavar="[INVENTORY]", required=False)
@playbook_options
def bootstrap(named: str | None, inventory_file: str | None, **choices: Any) -> None:
    """Make the nodes a training cluster. It is safe to run again.

    Its parts, as tags: packages (OpenMPI and pdsh), keys (every node reaches every node), hostfiles, and
    environment (Python with torch and deepspeed).

    \b
      clusterctl bootstrap inventory.yaml
      clusterctl bootstrap --tags keys,hostfiles
      clusterctl bootstrap -e clusterctl_wheels_from=controller    # nodes with no internet
    """
    if named and inventory_file and named != inventory_file:
        raise click.UsageError("Name the inventory once: as the argument, or with -i.")
    inventory = options.open_inventory(named or inventory_file)
    if not choices["check"]:
        remember(inventory)
    run_playbook(PLAYBOOK, inventory, **choices)
    if not choices["check"] and not choices["as_json"]:
        terminal.say(f"Next: {options.follow_up('launch pretrain-gpt --follow')}")
