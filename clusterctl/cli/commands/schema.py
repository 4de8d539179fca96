import json

import click

from clusterctl.documents.keys import either, json_schema, list_of
from clusterctl.inventory.keys import ENTRY, INVENTORY, NODE, SLURM_LOGIN, SSH
from clusterctl.runs.job.keys import JOB, SECTIONS

KINDS = {
    "job": (JOB.schema(), SECTIONS, r"^$|\{\{"),
    "inventory": (either(INVENTORY.kind, list_of(ENTRY)).schema, (INVENTORY, NODE, SSH, SLURM_LOGIN), "^$"),
}


def schema_text(kind: str) -> str:
    return json.dumps(json_schema(f"clusterctl {kind}", *KINDS[kind]), indent=2) + "\n"


@click.command()
@click.argument("kind", type=click.Choice(list(KINDS)))
def schema(kind: str) -> None:
    """Print the JSON Schema of a job or an inventory, which gives editors completion.

    \b
      clusterctl schema job > job.schema.json
    """
    click.echo(schema_text(kind), nl=False)
