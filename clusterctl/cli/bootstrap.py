import sys
from typing import Any

import click

from clusterctl import shipped
from clusterctl.cli import options, terminal
from clusterctl.cli.play import playbook_options, run_playbook, sources_for
from clusterctl.errors import BadInput, suggest
from clusterctl.inventory.loading import remember
from clusterctl.playbook.loader import load_playbook

PLAYBOOK = shipped.PLAYBOOKS / "bootstrap.yml"


@click.command()
@click.argument("named", metavar="[INVENTORY]", required=False)
@playbook_options
def bootstrap(named: str | None, inventory_file: str | None, as_json: bool, stream: bool, **choices: Any) -> None:
    """Make the nodes a training cluster. It is safe to run again.

    Its parts, as tags: packages (OpenMPI and pdsh), keys (every node reaches every node), hostfiles, and
    environment (Python with torch and deepspeed). The last example is for nodes with no internet.

    \b
      clusterctl bootstrap inventory.yaml
      clusterctl bootstrap --tags keys,hostfiles
      clusterctl bootstrap -e clusterctl_wheels_from=controller
    """
    if named and inventory_file and named != inventory_file:
        raise click.UsageError("Name the inventory once: as the argument, or with -i.")
    inventory = options.open_inventory(named or inventory_file)
    sources = sources_for(**choices)
    plays = load_playbook(PLAYBOOK, sources)
    known = {name for play in plays for role in play.roles for name in role.defaults}
    for name in (*sources.options.variables, *inventory.playbook_vars):
        if str(name).startswith("clusterctl") and name not in known:
            raise BadInput(f"bootstrap has no variable '{name}'", suggest(name, known), getattr(name, "place", None))
    roster = run_playbook(plays, sources, inventory, as_json, stream)
    if len(roster.to_retry()) < len(roster.counts) and not choices["check"]:
        remember(inventory)
    if roster.to_retry():
        sys.exit(1)
    if not choices["check"] and not as_json:
        terminal.say(f"Next: {options.follow_up('launch pretrain-gpt --follow')}")
