import os

import click

from clusterctl.cli import options, shell_completion
from clusterctl.cli.render import transfer_display
from clusterctl.errors import BadInput
from clusterctl.transfer import pull as pulling
from clusterctl.transfer.listing import exclusion_rules
from clusterctl.transfer.push import Request


@click.command()
@click.argument("source", callback=transfer_display.path_on_nodes)
@click.argument("dest", callback=transfer_display.path, shell_complete=shell_completion.files)
@options.inventory_option
@options.limit_option
@transfer_display.exclude_option
@transfer_display.checksum_option
@transfer_display.keep_links_option
@click.option("-b", "--become", is_flag=True, help="Read as root, through sudo.")
@options.json_option
def pull(
    source: str,
    dest: str,
    inventory_file: str | None,
    limit: str | None,
    excluded: tuple[str, ...],
    by_checksum: bool,
    keeps_links: bool,
    become: bool,
    as_json: bool,
) -> None:
    """Bring a file or folder back from each node, to DEST/NODE/. Only what differs travels, and nothing is deleted.

    Quote ~ in SOURCE to mean the node's home.

    \b
      clusterctl pull '~/clusterctl/RUN/ckpt' results --limit gpu01
    """
    request = Request(source, dest, exclusion_rules(excluded), become, by_checksum, keeps_links=keeps_links)
    if os.path.lexists(dest) and not os.path.isdir(dest):
        raise BadInput(f"{dest} is not a folder", "DEST is the folder that gets a folder for each node.")
    inventory = options.open_inventory(inventory_file)
    nodes = inventory.select(limit)
    with transfer_display.Bar() as bar:
        report = options.with_fleet(inventory, lambda fleet: pulling.pull(fleet, nodes, request, bar))
    transfer_display.conclude(report, as_json)
