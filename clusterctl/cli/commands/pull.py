from typing import Any

import click

from clusterctl.cli import options, shell_completion
from clusterctl.cli.commands.push import conclude, transfer_options
from clusterctl.cli.render import transfer_display
from clusterctl.service import transfer
from clusterctl.transfer.listing import exclusion_rules
from clusterctl.transfer.push import Request


@click.command()
@click.argument("source")
@click.argument("dest", shell_complete=shell_completion.files)
@transfer_options
@click.option("-b", "--become", is_flag=True, help="Read as root, through sudo.")
@options.json_option
def pull(inventory_file: str | None, limit: str | None, exclude: tuple[str, ...], as_json: bool, **flags: Any) -> None:
    """Bring a file or folder back from each node, to DEST/NODE/. Only what differs travels, and nothing is deleted.

    Quote ~ in SOURCE to mean the node's home.

    \b
      clusterctl pull '~/clusterctl/RUN/ckpt' results --limit gpu01
    """
    request = Request(**flags, rules=exclusion_rules(exclude))
    transfer.check_pull(request)
    inventory = options.open_inventory(inventory_file)
    nodes = inventory.select(limit)
    with transfer_display.Bar() as bar:
        result = options.with_service(inventory, lambda service: transfer.pull(service, nodes, request, bar))
    conclude(result, as_json)
