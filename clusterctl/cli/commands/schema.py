from pathlib import Path

import click

from clusterctl import shipped

KINDS = ("job", "inventory")


def schema_file(kind: str) -> Path:
    return shipped.SCHEMAS / f"{kind}.schema.json"


def schema_text(kind: str) -> str:
    return schema_file(kind).read_text()


@click.command()
@click.argument("kind", type=click.Choice(KINDS))
def schema(kind: str) -> None:
    """Print the JSON Schema of a job or an inventory, which gives editors completion.

    \b
      clusterctl schema job > job.schema.json
    """
    click.echo(schema_file(kind).read_bytes(), nl=False)
