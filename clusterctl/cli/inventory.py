import click

from clusterctl.cli import options, terminal


@click.command()
@options.inventory_option
@options.limit_option
@options.json_option
def inventory(inventory_file: str | None, limit: str | None, as_json: bool) -> None:
    """Show the nodes as understood, in rank order. No node is contacted.

    \b
      clusterctl inventory --limit h100
    """
    found = options.open_inventory(inventory_file)
    nodes = found.select(limit)
    if as_json:
        described = [
            {
                "name": node.name,
                "address": node.login.address,
                "port": node.login.port,
                "user": node.login.user,
                "slots": node.slots,
                "groups": node.groups,
                "cluster_address": node.cluster_address,
            }
            for node in nodes
        ]
        terminal.print_json({"name": found.name, "head": found.head, "nodes": described})
        return
    terminal.print_table(
        ("NAME", "ADDRESS", "PORT", "USER", "SLOTS", "GROUPS"),
        (
            (
                node.name + (" (head)" if node.name == found.head else ""),
                node.login.address,
                str(node.login.port),
                node.login.user,
                "auto" if node.slots is None else str(node.slots),
                ",".join(node.groups) or "-",
            )
            for node in nodes
        ),
    )
