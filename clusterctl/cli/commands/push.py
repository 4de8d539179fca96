import click

from clusterctl import nodeset
from clusterctl.cli import options, shell_completion, terminal
from clusterctl.cli.render import transfer_display
from clusterctl.transfer import push as pushing
from clusterctl.transfer.ends import Watcher
from clusterctl.transfer.listing import exclusion_rules
from clusterctl.units import format_size


class _Preview(Watcher):
    def __init__(self, is_printing: bool) -> None:
        self._is_printing = is_printing
        self.changes: dict[str, list[str]] = {}

    def changed(self, path: str, nodes: list[str]) -> None:
        path = "./" if path == "/" else path
        if not self._is_printing:
            self.changes[path or "."] = nodes
        elif path:
            print(f"{nodeset.fold(nodes)}: {terminal.printable(path)}")


@click.command()
@click.argument("source", callback=transfer_display.path, shell_complete=shell_completion.files)
@click.argument("dest", callback=transfer_display.path_on_nodes)
@options.inventory_option
@options.limit_option
@transfer_display.exclude_option
@transfer_display.checksum_option
@transfer_display.keep_links_option
@click.option("--include-secrets", is_flag=True, help="Also send the keys, .env files and credentials in a folder.")
@click.option("-b", "--become", is_flag=True, help="Write as root, through sudo.")
@click.option("-n", "--dry-run", is_flag=True, help="Only list what would change.")
@options.json_option
def push(
    source: str,
    dest: str,
    inventory_file: str | None,
    limit: str | None,
    excluded: tuple[str, ...],
    by_checksum: bool,
    keeps_links: bool,
    include_secrets: bool,
    become: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Send a file or folder to the nodes. Only what differs travels, and nothing is deleted.

    DEST is its path there. End DEST with / to put it inside that folder. Quote ~ to mean the node's home.

    \b
      clusterctl push corpus data/corpus
      clusterctl push model.pt '~/models/'
    """
    request = pushing.Request(
        source, dest, exclusion_rules(excluded), become, by_checksum, dry_run, keeps_links, include_secrets
    )
    pushing.find_source(source)
    inventory = options.open_inventory(inventory_file)
    nodes = inventory.select(limit)
    if dry_run:
        preview = _Preview(is_printing=not as_json)
        report = options.with_fleet(inventory, lambda fleet: pushing.push(fleet, nodes, request, preview))
        transfer_display.conclude(report, as_json, is_dry=True, changes=preview.changes)
        return
    with transfer_display.Bar() as bar:
        report = options.with_fleet(inventory, lambda fleet: pushing.push(fleet, nodes, request, bar))
    sent = sum(receipt.from_source for receipt in report.receipts.values())
    if not as_json and (relayed := sum(receipt.from_peers for receipt in report.receipts.values())):
        terminal.say(f"{format_size(sent)} left this machine, and {format_size(relayed)} went from node to node.")
    transfer_display.conclude(report, as_json, bytes_sent=sent)
