import click

from clusterctl.cli import options, shell_completion
from clusterctl.cli.commands.drain import change


@click.command()
@click.argument("patterns", metavar="NODES...", nargs=-1, required=True, shell_complete=shell_completion.nodes)
@options.inventory_option
@options.json_option
def undrain(patterns: tuple[str, ...], inventory_file: str | None, as_json: bool) -> None:
    """Bring drained nodes back into service.

    \b
      clusterctl undrain gpu07
    """
    change(inventory_file, patterns, None, as_json)
