import shlex
import sys

import click

from clusterctl import nodeset
from clusterctl.cli import options, shell_completion, terminal
from clusterctl.cli.render.plan_display import print_plan
from clusterctl.cli.starting import Starter
from clusterctl.runs.job.job_file import find_job
from clusterctl.runs.job.model import Job, load_job
from clusterctl.runs.ssh.launch import secrets_from_environment
from clusterctl.runs.ssh.survey import obstacles_of, plan_launch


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
        secrets_from_environment(job)  # Refused before any node is dialled.
        has_started = options.with_fleet(
            inventory,
            lambda fleet: Starter(fleet, follow, as_json, queue=queue, skip_checks=skip_checks).launch(
                job, limit, resume_from
            ),
        )
        sys.exit(0 if has_started else 1)
    if inventory.slurm is not None:
        from clusterctl.runs.slurm.submit import plan_submission  # Other launches are spared its imports.

        submission = options.with_fleet(inventory, lambda fleet: plan_submission(fleet, job, limit, is_shown=True))
        if as_json:
            terminal.print_json(submission.plan.as_json() | {"script": submission.script})
        else:
            terminal.out.print(submission.script)
            print_plan(submission.plan)
        return
    plan = options.with_fleet(inventory, lambda fleet: plan_launch(fleet, job, limit, terminal.say, may_wait=True))
    if plan.is_queued:
        terminal.warn("\n  ".join(["it would have to wait, with --queue:", *nodeset.fold_by_text(obstacles_of(plan))]))
    if as_json:
        terminal.print_json(plan.as_json())
    else:
        print_plan(plan)
