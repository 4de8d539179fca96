import click

from clusterctl import nodeset
from clusterctl.cli import options, run_report, shell_completion, terminal
from clusterctl.errors import NodeError
from clusterctl.inventory.model import Inventory
from clusterctl.node.run.record.drains import Note
from clusterctl.runs.ssh.drain import drain_or_undrain, read_notes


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
    inventory = options.open_inventory(inventory_file)
    if patterns:
        change(inventory, patterns, reason.strip() or "by hand", as_json)
    else:
        _show(inventory, *options.with_fleet(inventory, read_notes), as_json)


def change(inventory: Inventory, patterns: tuple[str, ...], reason: str | None, as_json: bool) -> None:
    names = [node.name for node in inventory.select(",".join(patterns))]
    _show(inventory, *options.with_fleet(inventory, lambda fleet: drain_or_undrain(fleet, names, reason)), as_json)


def _show(inventory: Inventory, notes: dict[str, Note], silent: dict[str, NodeError], as_json: bool) -> None:
    terminal.warn_of_nodes(silent)
    drained = {node.name: note for node in inventory.nodes if (note := notes.get(node.name)) and note["reason"]}
    alike: dict[tuple[str, str], list[str]] = {}
    for name, note in drained.items():
        alike.setdefault((run_report.local_time(note["time"]), terminal.printable(note["reason"] or "")), []).append(
            name
        )
    if as_json:
        terminal.print_json({"drained": drained})
    elif alike:
        terminal.print_table(
            ("DRAINED", "SINCE", "REASON"), ((nodeset.fold(names), *row) for row, names in alike.items())
        )
    else:
        terminal.say("No node is drained.")
