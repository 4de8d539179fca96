import json
import shlex
import sys
from collections.abc import Awaitable, Callable
from functools import partial

import click

from clusterctl.cli import options, shell_completion
from clusterctl.cli.commands.logs import show_event
from clusterctl.cli.render import terminal
from clusterctl.cli.render.log_display import open_display
from clusterctl.cli.render.plan_display import print_plan
from clusterctl.cli.render.run_display import announce_start
from clusterctl.inventory.model import Inventory
from clusterctl.runs.job.job_file import find_job
from clusterctl.runs.job.model import Job, load_job
from clusterctl.runs.launch.preparation import secrets_from_environment
from clusterctl.runs.status.view import RunState
from clusterctl.service import launch as operation
from clusterctl.service.core import Service
from clusterctl.service.events import Event


class _PassingArguments(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["has_separator"] = "--" in args
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            flag = error.option_name
            near = [each for each in error.possibilities or () if each != "--help"]
            lines = [
                click.NoSuchOption(flag, possibilities=near).format_message(),
                f"If it is a variable of the job, set it with: -e {flag.lstrip('-').replace('-', '_')}=VALUE",
                f"If it is for your program, put it after '--': clusterctl launch JOB -- {flag}",
            ]
            raise click.UsageError("\n".join(lines), ctx) from None


def _warn_of_forgotten_flags(job: Job) -> None:
    """Not refused: Hydra's programs take such words."""
    for word in () if click.get_current_context().meta["has_separator"] else job.arguments:
        if "=" in word and word.partition("=")[0] in job.declared:
            terminal.warn(f"{word} is added to the job's command. To set the variable, write: -e {shlex.quote(word)}")


@click.command(cls=_PassingArguments)
@click.argument("job_name", metavar="JOB", shell_complete=shell_completion.jobs)
@click.argument(
    "arguments", metavar="[-- ARGS...]", nargs=-1, type=click.UNPROCESSED, shell_complete=shell_completion.files
)
@options.inventory_option
@options.limit_option
@options.settings_option
@click.option("-f", "--follow", is_flag=True, help="Then follow the logs, and exit as 'wait' does.")
@click.option("--queue", is_flag=True, help="If its slots are taken, wait for them on the cluster, and return now.")
@click.option(
    "--resume-from",
    metavar="RUN",
    help="Start from that run's checkpoints, or else from its files.",
    shell_complete=shell_completion.runs,
)
@click.option("--dry-run", is_flag=True, help="Print what each node would run, and start nothing.")
@options.skip_checks_option
@options.json_option
def launch(
    job_name: str,
    arguments: tuple[str, ...],
    inventory_file: str | None,
    limit: str | None,
    settings: dict[str, str],
    follow: bool,
    queue: bool,
    resume_from: str | None,
    dry_run: bool,
    skip_checks: bool,
    as_json: bool,
) -> None:
    """Start a run, and return once every rank has started. The run then no longer needs this machine.

    JOB is a file, or a name in ./jobs/ or among the built-in jobs. ARGS are added to its command.

    \b
      clusterctl launch pretrain-gpt -e steps=1000 --follow
      clusterctl launch train.yaml --limit 'gpu[01-04]' -- --lr 1e-4
    """
    inventory = options.open_inventory(inventory_file)
    job = load_job(find_job(job_name), inventory, settings, arguments)
    _warn_of_forgotten_flags(job)
    if not dry_run:
        secrets_from_environment(job)  # Refused before any password prompt.
        begin = partial(operation.launch, job=job, limit=limit, queue=queue, resume_from=resume_from)
        sys.exit(0 if start_run(inventory, begin, follow, as_json, skip_checks) else 1)
    found = options.with_service(inventory, lambda service: operation.dry_run(service, job, limit))
    if as_json:
        terminal.print_json(found.plan.as_json() | ({"script": found.script} if found.script else {}))
        return
    if found.script:
        terminal.out.print(found.script)
    print_plan(found.plan)


def start_run(
    inventory: Inventory,
    begin: Callable[[Service, operation.StartOptions], Awaitable[operation.Launched]],
    follow: bool,
    as_json: bool = False,
    skip_checks: bool = False,
    is_noted: bool = True,
) -> bool:
    """Whether every rank started and, with `follow`, whether the run then succeeded."""
    start = operation.StartOptions(not follow, skip_checks, is_noted)

    def show(event: Event) -> None:
        if isinstance(event, operation.Launched):
            announce_start(event.run)
            if as_json or not follow:
                print(json.dumps(event.run.as_json()) if as_json else event.run.id, flush=True)
        show_event(event)

    async def work(service: Service) -> bool:
        if (launched := await begin(service, start)).has_failed:
            return False
        if not follow:
            terminal.say(f"Follow it: {service.command(f'logs {launched.run.id} --follow')}")
            return True
        if not (ended := await operation.follow(service, launched, start, partial(open_display, as_json, True))):
            return False
        if as_json:
            print(json.dumps(ended.run.as_json()), flush=True)
        if ended.run.state == RunState.SUCCEEDED and ended.prepared.plan and ended.prepared.plan.gathers_outputs:
            from clusterctl.cli.render.transfer_display import Bar  # Other launches are spared these imports.
            from clusterctl.service.outputs import gather

            with Bar() as bar:
                terminal.say(f"Its outputs: {', '.join(await gather(service, ended.run, None, bar))}")
        return ended.run.state == RunState.SUCCEEDED

    return options.with_service(inventory, work, show)
