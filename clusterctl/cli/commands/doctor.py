import sys

import click

from clusterctl.cli import options, shell_completion
from clusterctl.cli.render import terminal
from clusterctl.cli.render.doctor_display import print_findings, print_matrix
from clusterctl.service import doctor as operation


@click.command()
@click.argument("job_name", metavar="[JOB]", required=False, shell_complete=shell_completion.jobs)
@options.inventory_option
@options.limit_option
@options.settings_option
@click.option("--deep", is_flag=True, help="Also time the links in pairs, and run a real all-reduce.")
@click.option("--timeout", default="5s", metavar="TIME", callback=options.duration, help="For each check. Default: 5s.")
@options.json_option
def doctor(
    job_name: str | None,
    inventory_file: str | None,
    limit: str | None,
    settings: dict[str, str],
    deep: bool,
    timeout: float,
    as_json: bool,
) -> None:
    """Check the hosts, the network and the accelerators; with JOB, also that job in its own environment.

    It changes nothing on the nodes, and exits 1 if it finds something that would break a run.

    \b
      clusterctl doctor
      clusterctl doctor pretrain-gpt -e data=/data/corpus.jsonl --deep
    """
    if not 0 < timeout <= 3600:
        raise click.BadParameter("Give more than 0s, and at most 1h.", param_hint="--timeout")
    if settings and not job_name:
        raise click.UsageError("-e sets a variable of a job, and no JOB is named.")
    inventory = options.open_inventory(inventory_file)
    names, job = [node.name for node in inventory.select(limit)], None
    if job_name:  # Otherwise it is spared these imports.
        from clusterctl.runs.job.job_file import find_job
        from clusterctl.runs.job.model import load_job

        job = load_job(find_job(job_name), inventory, settings, ())
    result = options.with_service(inventory, lambda service: operation.doctor(service, job, limit, deep, timeout))
    if as_json:
        terminal.print_json(result.as_json())
    else:
        for check, rates in result.matrices.items():
            print_matrix(check, names, rates)
        print_findings(result.findings)
    sys.exit(any(finding["level"] == "fail" for finding in result.findings))
