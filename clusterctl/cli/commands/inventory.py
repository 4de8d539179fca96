from collections.abc import Sequence
from dataclasses import replace

import click

from clusterctl import nodeset
from clusterctl.cli import options
from clusterctl.cli.render import terminal
from clusterctl.inventory.model import Inventory, Node
from clusterctl.inventory.writer import FORMATS
from clusterctl.service.nodes import node_as_json
from clusterctl.units import counted

_FOLD_ABOVE = 16


@click.command()
@options.inventory_option
@options.limit_option
@click.option("--format", "file_format", type=click.Choice(list(FORMATS)), help="Print it as a file of this format.")
@options.json_option
def inventory(inventory_file: str | None, limit: str | None, file_format: str | None, as_json: bool) -> None:
    """Show the nodes as understood, in rank order. No node is contacted.

    \b
      clusterctl inventory --limit h100
      clusterctl inventory -i hosts.ini --format deepspeed > hostfile
    """
    if file_format and as_json:
        raise click.UsageError("Choose one of --format and --json.")
    found = options.open_inventory(inventory_file)
    nodes = found.select(limit)
    for warning in found.unread:
        terminal.warn(warning)
    if file_format:
        _print_file(found, nodes, file_format)
    elif as_json:
        terminal.print_json({"name": found.name, "head": found.head, "nodes": list(map(node_as_json, nodes))})
    else:
        _print_table(found, nodes)


def _print_file(found: Inventory, nodes: Sequence[Node], file_format: str) -> None:
    # Under the name that was written, the rest of what ~/.ssh/config says of a node still applies.
    nodes = [replace(node, login=replace(node.login, address=node.login.alias or node.login.address)) for node in nodes]
    print(FORMATS[file_format].write(found, nodes), end="", flush=True)
    if left_out := FORMATS[file_format].left_out(found, nodes):
        terminal.say(f"Not in this file: {', '.join(left_out)}.")
    if file_format == "deepspeed" and (uncounted := [node.name for node in nodes if node.slots is None]):
        terminal.warn(
            f"the inventory gives no slots for {nodeset.fold(uncounted)}, so the file says 1. "
            "The hostfiles that bootstrap writes on the nodes count their GPUs."
        )


def _print_table(found: Inventory, nodes: Sequence[Node]) -> None:
    def settings(node: Node) -> tuple[str, ...]:
        port = "local" if node.login.is_local else str(node.login.port)
        return port, node.login.user, "auto" if node.slots is None else str(node.slots), ",".join(node.groups) or "-"

    def continues(last: Node, node: Node) -> bool:
        return (
            found.head not in (last.name, node.name)
            and settings(last) == settings(node)
            and nodeset.is_next(last.name, node.name)
            and nodeset.is_next(last.login.address, node.login.address)
        )

    rows: list[list[Node]] = []
    for node in nodes:
        if rows and len(nodes) > _FOLD_ABOVE and continues(rows[-1][-1], node):
            rows[-1].append(node)
        else:
            rows.append([node])
    terminal.print_table(
        ("NAME", "ADDRESS", "PORT", "USER", "SLOTS", "GROUPS"),
        (
            (
                nodeset.fold(node.name for node in row) + (" (head)" if row[0].name == found.head else ""),
                nodeset.fold(node.login.address for node in row),
                *settings(row[0]),
            )
            for row in rows
        ),
    )
    if len(rows) < len(nodes):
        terminal.say(f"{counted(len(nodes), 'node')}. --json lists each.")
