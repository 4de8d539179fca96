import signal
import sys
import time
from functools import partial

import click
from rich.text import Text

from clusterctl import shipped
from clusterctl.cli.commands.bootstrap import run_bootstrap
from clusterctl.cli.commands.lab import kind_option, size_option
from clusterctl.cli.commands.launch import start_run
from clusterctl.cli.render import terminal
from clusterctl.inventory.loader import load_inventory
from clusterctl.lab import lifecycle
from clusterctl.playbook.loading.sources import Sources
from clusterctl.playbook.options import Options
from clusterctl.runs.job.model import load_job
from clusterctl.service.launch import launch
from clusterctl.units import format_duration

_JOB = "pretrain-gpt"


@click.command()
@size_option
@kind_option
def demo(count: int, kind: str | None) -> None:
    """Start a lab, bootstrap it, train a small GPT across its nodes, and take the lab down again.

    \b
      clusterctl demo
    """
    began = time.monotonic()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    _heading(f"clusterctl lab up --nodes {count}")
    with lifecycle.temporary_lab(count, kind, terminal.say) as lab:
        inventory = load_inventory(lab.inventory)
        _heading("clusterctl bootstrap inventory.yaml -e clusterctl_build_tools=false")  # The job compiles nothing.
        run_bootstrap(inventory, Sources(Options(variables={"clusterctl_build_tools": False})), remember=False)
        _heading(f"clusterctl launch {_JOB} --follow")
        job = load_job(shipped.JOBS / _JOB / "job.yaml", inventory, {}, ())
        succeeded = start_run(inventory, partial(launch, job=job), follow=True, is_noted=False)
        _heading("clusterctl lab down")
    if not succeeded:
        sys.exit(1)
    terminal.say(
        f"The demo took {format_duration(time.monotonic() - began)}. The commands above repeat it step by step."
    )


def _heading(command: str) -> None:
    terminal.err.print(Text(f"\n$ {command}", "bold"))
