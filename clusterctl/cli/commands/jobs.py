import json
import textwrap
from typing import Any

import click
from rich.text import Text

from clusterctl.cli import options, shell_completion
from clusterctl.cli.render import terminal
from clusterctl.runs.job.catalog import Summary, list_jobs, summarize
from clusterctl.runs.job.job_file import find_job

# A longer default would push every comment off the screen.
_WIDEST_DEFAULT = 28
_LEAST_ROOM = 20


@click.command()
@click.argument("wanted", metavar="[JOB]", required=False, shell_complete=shell_completion.jobs)
@options.json_option
def jobs(wanted: str | None, as_json: bool) -> None:
    """List the built-in jobs and those in ./jobs, or show one job's variables.

    \b
      clusterctl jobs
      clusterctl jobs pretrain-gpt
    """
    if wanted is not None:
        job = summarize(find_job(wanted))
        if as_json:
            terminal.print_json(_as_json(job) | {"variables": list(map(vars, job.variables))})
        else:
            _show_one(job)
        return
    found = list_jobs()
    if as_json:
        terminal.print_json({"jobs": list(map(_as_json, found))})
    else:
        _show_all(found)
    for job in found:
        if job.error:
            terminal.warn(str(job.error))


def _as_json(job: Summary) -> dict[str, Any]:
    return {
        "name": job.name,
        "path": str(job.path.absolute()),
        "built_in": job.is_built_in,
        "launcher": job.launcher,
        "description": job.description,
        "environment": job.environment,
        "error": job.error and str(job.error),
    }


def _show_all(found: list[Summary]) -> None:
    rows = [("JOB", "FROM", "LAUNCHER", "DESCRIPTION")]
    for job in found:
        name, source = job.name + (" *" if job.environment else ""), "built in" if job.is_built_in else "./jobs"
        rows.append((name, source, job.launcher or "-", "(cannot be read)" if job.error else job.description))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for at, (*cells, description) in enumerate(rows):
        lead = "".join(f"{cell:{width}}  " for cell, width in zip(cells, widths, strict=False))
        _print_wrapped(lead, description, style="" if at else "bold")
    terminal.say("")
    if any(job.environment for job in found):
        terminal.say(f"* Needs an environment of its own: {_bootstrap_command('JOB')}")
    terminal.say("Its variables: clusterctl jobs JOB\nA copy to edit: clusterctl init --job JOB")


def _show_one(job: Summary) -> None:
    terminal.out.print(
        Text.assemble((terminal.printable(job.name), "bold"), terminal.printable(f"  {job.description}"))
    )
    facts = [("File", str(job.path)), ("Launcher", job.launcher or "")]
    if job.environment:
        facts.append(("Needs", _bootstrap_command(job.environment)))
    terminal.print_table((), facts)
    terminal.out.print()
    if not job.variables:
        terminal.say("It has no variables.")
        return
    defaults = [_one_line(variable.default) for variable in job.variables]
    names_width = max(len(variable.name) for variable in job.variables)
    column = names_width + max((len(each) for each in defaults if len(each) <= _WIDEST_DEFAULT), default=0) + 4
    for variable, default in zip(job.variables, defaults, strict=True):
        if variable.heading:
            terminal.out.print(end="" if variable is job.variables[0] else "\n")
            _print_wrapped("", variable.heading, style="bold")
        lead = f"{variable.name:{names_width}}  {default}  "
        if len(lead) > column:
            _print_wrapped(lead, "")
            lead = ""
        if lead or variable.comment:
            _print_wrapped(lead.ljust(column), variable.comment)
    terminal.say("\nSet one at the launch with -e VARIABLE=VALUE.")


def _print_wrapped(lead: str, prose: str, style: str = "") -> None:
    """At a terminal, the prose is broken between words and stays in its column."""
    room = terminal.out.width - len(lead)
    lines = textwrap.wrap(prose, room, break_long_words=False, break_on_hyphens=False) if room >= _LEAST_ROOM else []
    text = ("\n" + " " * len(lead)).join(lines) if lines and terminal.out.is_terminal else prose
    terminal.out.print(Text(terminal.printable(lead + text).rstrip(), style))


def _one_line(default: Any) -> str:
    is_plain = isinstance(default, str) and default.isprintable() and default.strip() == default != ""
    return str(default) if is_plain else json.dumps(default, ensure_ascii=False)


def _bootstrap_command(environment: str) -> str:
    return f"clusterctl bootstrap -e clusterctl_jobs={environment}"
