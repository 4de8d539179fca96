import click

from clusterctl import nodeset
from clusterctl.cli import options, shell_completion
from clusterctl.cli.render import terminal
from clusterctl.runs.status.describe import local_time
from clusterctl.service import drain as operation


@click.command()
@click.argument("patterns", metavar="[NODES]...", nargs=-1, shell_complete=shell_completion.nodes)
@options.inventory_option
@click.option("--reason", default="by hand", help="Why, for whoever finds it drained.")
@options.json_option
def drain(patterns: tuple[str, ...], inventory_file: str | None, reason: str, as_json: bool) -> None:
    """Keep your new runs and restarts off some nodes. A live run stays. Without NODES, list the drained ones.

    \b
      clusterctl drain gpu07 --reason 'fan 2 is failing'
    """
    change(inventory_file, patterns, reason.strip() or "by hand", as_json)


def change(inventory_file: str | None, patterns: tuple[str, ...], reason: str | None, as_json: bool) -> None:
    inventory = options.open_inventory(inventory_file)
    chosen = [node.name for node in inventory.select(",".join(patterns))] if patterns else []
    drained = options.with_service(inventory, lambda service: operation.drain(service, chosen, reason))
    alike: dict[tuple[str, str], list[str]] = {}
    for name, note in drained.items():
        alike.setdefault((local_time(note["time"]), terminal.printable(note["reason"] or "")), []).append(name)
    if as_json:
        terminal.print_json({"drained": drained})
    elif alike:
        terminal.print_table(
            ("DRAINED", "SINCE", "REASON"), ((nodeset.fold(names), *row) for row, names in alike.items())
        )
    else:
        terminal.say("No node is drained.")
