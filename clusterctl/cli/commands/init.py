import json
import os
from pathlib import Path

import click

from clusterctl.cli import shell_completion
from clusterctl.cli.commands.schema import schema_text
from clusterctl.cli.render import terminal
from clusterctl.errors import BadInput
from clusterctl.inventory.loader import DEFAULT_FILE
from clusterctl.inventory.native import parse_native
from clusterctl.inventory.pasted import refuse_pasted_arguments
from clusterctl.runs.job.catalog import summarize
from clusterctl.runs.job.job_copy import built_in_job, copy_job, in_the_way
from clusterctl.runs.job.job_file import OWN_JOBS
from clusterctl.units import counted

_STARTER_JOB = "hello"
_EXAMPLE_NODES = "198.51.100.[11-12]"
_SCHEMA_COMMENT = "# yaml-language-server: $schema="
_SSH_HELP = """\
# ssh:                          # By default: your own user name, and the keys of your agent and ~/.ssh.
#   user: ubuntu
#   key: ~/.ssh/id_ed25519
"""


@click.command()
@click.argument("addresses", metavar="[ADDRESS]...", nargs=-1)
@click.option(
    "--job",
    metavar="NAME",
    help="Copy this built-in job into ./jobs. 'clusterctl jobs' lists them.",
    shell_complete=shell_completion.built_in_jobs,
)
def init(addresses: tuple[str, ...], job: str | None) -> None:
    """Write a starter inventory and job into this folder. Nothing that exists is replaced.

    With --job and no addresses, only the job is written.

    \b
      clusterctl init ubuntu@198.51.100.11 ubuntu@198.51.100.12
      clusterctl init 'gpu[01-16].example.org'
      clusterctl init --job fsdp
    """
    if addresses and DEFAULT_FILE.exists():
        raise BadInput(f"{DEFAULT_FILE} exists already", "Add the nodes to it, or move it away first.")
    if job is not None:
        built_in_job(job)
        if existing := in_the_way(job):
            raise BadInput(f"{existing} exists already", "For a fresh copy, move it away first.")
    if os.path.lexists(OWN_JOBS) and not OWN_JOBS.is_dir():
        raise BadInput(f"./{OWN_JOBS} is not a folder", "Move it away, or work in another folder.")

    # Example addresses in ./inventory.yaml would hide the inventory that was last bootstrapped.
    needs_inventory = bool(addresses) or not job
    if needs_inventory and not DEFAULT_FILE.exists():
        _write_inventory(addresses)
    name = job or _STARTER_JOB
    environment = None
    if not in_the_way(name):
        folder = copy_job(name, first_line=f"{_SCHEMA_COMMENT}../job.schema.json")
        terminal.say(f"Wrote {folder}/, a job to try and then to make your own.")
        _write_schema("job", OWN_JOBS)
        environment = summarize(folder / "job.yaml").environment

    bootstrap = [str(DEFAULT_FILE)] * needs_inventory + [f"-e clusterctl_jobs={environment}"] * bool(environment)
    first = f"  clusterctl bootstrap {' '.join(bootstrap)}\n" if bootstrap else ""
    terminal.say(f"Next:\n{first}  clusterctl launch {name} --follow")


def _write_inventory(addresses: tuple[str, ...]) -> None:
    refuse_pasted_arguments(addresses)
    entries = "".join(f"  - {json.dumps(address, ensure_ascii=False)}\n" for address in addresses or [_EXAMPLE_NODES])
    text = f"{_SCHEMA_COMMENT}./inventory.schema.json\n"
    text += f"{_SSH_HELP}nodes:                          # In rank order.\n{entries}"
    try:
        count = len(parse_native(text, DEFAULT_FILE).nodes)
    except BadInput as error:
        raise BadInput(error.problem.partition(", first at")[0], error.fix) from None
    with DEFAULT_FILE.open("x", encoding="utf-8") as file:
        file.write(text)
    contents = counted(count, "node") if addresses else "example addresses: replace them with your nodes'"
    terminal.say(f"Wrote {DEFAULT_FILE} with {contents}.")
    _write_schema("inventory", DEFAULT_FILE.parent)


def _write_schema(kind: str, folder: Path) -> None:
    current = schema_text(kind).encode()
    path = folder / f"{kind}.schema.json"
    if not os.path.lexists(path):
        path.write_bytes(current)
        terminal.say(f"Wrote {path}, which gives editors completion.")
    elif path.is_file() and path.read_bytes() != current:
        terminal.say(f"{path} is not this version's. To renew it: clusterctl schema {kind} > {path}")
