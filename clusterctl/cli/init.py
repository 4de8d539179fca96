import json
import shutil
from pathlib import Path

import click

from clusterctl import shipped
from clusterctl.cli import terminal
from clusterctl.errors import BadInput
from clusterctl.inventory.loading import DEFAULT_FILE
from clusterctl.inventory.native import parse_native
from clusterctl.units import counted

_STARTER_JOB = "hello"
_EXAMPLE_NODES = "198.51.100.[11-12]"
_SSH_HELP = """\
# ssh:                          # By default: your own user name, and the keys of your agent and ~/.ssh.
#   user: ubuntu
#   key: ~/.ssh/id_ed25519
"""


@click.command()
@click.argument("addresses", metavar="[ADDRESS]...", nargs=-1)
def init(addresses: tuple[str, ...]) -> None:
    """Write a starter inventory and job into this folder. Nothing that exists is replaced.

    \b
      clusterctl init ubuntu@198.51.100.11 ubuntu@198.51.100.12
      clusterctl init 'gpu[01-16].example.org'
    """
    if addresses and DEFAULT_FILE.exists():
        raise BadInput(f"{DEFAULT_FILE} exists already", "Add the nodes to it, or move it away first.")
    if not DEFAULT_FILE.exists():
        entries = "".join(
            f"  - {json.dumps(address, ensure_ascii=False)}\n" for address in addresses or [_EXAMPLE_NODES]
        )
        text = f"{_SSH_HELP}nodes:                          # In rank order.\n{entries}"
        try:
            count = len(parse_native(text, DEFAULT_FILE).nodes)
        except BadInput as error:
            raise BadInput(error.problem.partition(", first at")[0], error.fix) from None
        with DEFAULT_FILE.open("x", encoding="utf-8") as file:
            file.write(text)
        contents = counted(count, "node") if addresses else "example addresses: replace them with your nodes'"
        terminal.say(f"Wrote {DEFAULT_FILE} with {contents}.")
    job = Path("jobs", _STARTER_JOB)
    if not job.exists():
        shutil.copytree(shipped.JOBS / _STARTER_JOB, job, ignore=shutil.ignore_patterns("__pycache__"))
        terminal.say(f"Wrote {job}/, a job to try and then to make your own.")
    terminal.say(f"Next:\n  clusterctl bootstrap {DEFAULT_FILE}\n  clusterctl launch {_STARTER_JOB} --follow")
