import sys
from collections.abc import Mapping
from dataclasses import replace

import click

from clusterctl import shipped
from clusterctl.cli import options, shell_completion, terminal
from clusterctl.cli.render.doctor_display import print_findings, print_matrix
from clusterctl.doctor.cluster_checks import check_cluster
from clusterctl.doctor.findings import CheckResult, fold
from clusterctl.doctor.node_pairs import Rates
from clusterctl.fleet import Fleet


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
    nodes, job = inventory.select(limit), None
    if job_name or deep or inventory.slurm is not None:  # Otherwise it is spared their imports.
        from clusterctl.doctor.deep import DeepTests
        from clusterctl.doctor.job_checks import check_job, enter_job
        from clusterctl.doctor.slurm import ask_slurm
        from clusterctl.runs.job.job_file import find_job
        from clusterctl.runs.job.model import load_job

        job = load_job(find_job(job_name) if job_name else shipped.JOBS / "hello/job.yaml", inventory, settings, ())

    async def check(fleet: Fleet) -> tuple[list[CheckResult], Mapping[str, Rates]]:
        found = await check_cluster(fleet, nodes, timeout)
        if not (job and found.nodes):
            return found.results, {}
        if inventory.slurm is not None:
            return found.results + await ask_slurm(fleet, job if job_name else replace(job, nodes=1)), {}
        sandbox = await enter_job(fleet, job, limit, found)
        results = found.results + sandbox.results
        if job_name:
            terminal.say(f"Trying {job.name} in its environment ...")
            results += await check_job(fleet, sandbox, found, timeout)
        tests = DeepTests(fleet, found, sandbox, timeout, terminal.say) if deep else None
        if tests:
            await tests.run()
        await sandbox.clean_up(fleet)
        return (results + tests.results, tests.matrices) if tests else (results, {})

    results, matrices = options.with_fleet(inventory, check)
    findings = fold(results)
    if as_json:
        links = [_link(check, *each) for check, rates in matrices.items() for each in rates.items()]
        terminal.print_json({"findings": findings, "links": links})
    else:
        for name, rates in matrices.items():
            print_matrix(name, [node.name for node in nodes], rates)
        print_findings(findings)
    sys.exit(any(finding["level"] == "fail" for finding in findings))


def _link(check: str, pair: tuple[str, str], rate: float | str) -> dict[str, object]:
    figure, problem = (None, rate) if isinstance(rate, str) else (rate, None)
    return {"check": check, "from": pair[0], "to": pair[1], "bytes_per_second": figure, "problem": problem}
