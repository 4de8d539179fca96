"""The part of a job that can differ from node to node, since it may depend on the plan."""

import json
import os
from collections.abc import Sequence

from clusterctl.documents.fields import Fields
from clusterctl.documents.values import Table
from clusterctl.errors import BadInput
from clusterctl.node.run.model.plan import Program
from clusterctl.runs.job.checkpoints import read_upload
from clusterctl.runs.job.keys import REQUIREMENT
from clusterctl.runs.job.kinds import variable_name
from clusterctl.runs.job.rendered_files import render_files
from clusterctl.runs.job.steps import paths_of, read_outputs, read_steps, words_of
from clusterctl.runs.job.substitution import filled, holds
from clusterctl.templating.substitution import JobScope

_DISTINCT_LENGTH = 12


class Unmet(BadInput):
    """One of the job's requirements is not met."""


def read_program(job: Fields, scope: JobScope, arguments: Sequence[str], templates: dict[str, str]) -> Program:
    scope = scope.offering(arguments=list(arguments))
    # First, since the rest may divide by what they check.
    _check_requirements(job, scope)
    fields = filled(job, scope, ("command", "launcher_args", "env", "prepend", "source"))
    if not (command := words_of(fields, "command")):
        fix = "Give the program and its arguments as a list: command: [train.py, --steps, 100]"
        raise BadInput("the job has no command", fix, fields.place_of("command"))
    outputs, outputs_where, uploads = read_outputs(job, scope)
    return {
        "assumes": {},
        "command": [*command, *arguments],
        "launcher_args": list(map(str, fields.texts("launcher_args"))),
        "env": _environment(fields),
        "prepend": _prepended(fields),
        "source": paths_of(fields, "source"),
        "files": render_files(job, scope, templates),
        "before": read_steps(job, "before", scope),
        "after": [*read_steps(job, "after", scope), *uploads],
        "outputs": outputs,
        "outputs_where": outputs_where,
        "uploads_outputs": bool(uploads),
        "checkpoint_upload": read_upload(job, scope),
    }


def refuse_written_secrets(programs: Sequence[Program], secrets: Sequence[str]) -> None:
    """A program is stored with its run, and its command is open to every login on the node."""
    stored = json.dumps(programs) if secrets else ""
    for name in secrets:
        value = os.environ.get(name, "")
        # A short value or a path may well be there for another reason.
        if len(value) >= _DISTINCT_LENGTH and value[0] != "/" and json.dumps(value)[1:-1] in stored:
            problem = f"the value of the secret {name} is in the job's command, env, files or steps, which are stored"
            fix = f"Take it out, and have the program read {name} from its environment."
            raise BadInput(problem, f"{fix} If it is no secret, move it from 'secrets' to 'env'.")


def _check_requirements(job: Fields, scope: JobScope) -> None:
    written = job.table.get("require")
    for item in [written] if isinstance(written, Table) else job.items("require"):
        requirement = REQUIREMENT.fields(item, item.place)
        if not requirement.has("that"):
            raise BadInput("the requirement has no 'that'", 'Write: that: "{{ world_size > 1 }}"', item.place)
        if not holds(requirement, "that", scope):
            reason = filled(requirement, scope, ["else"]).text("else") or f"the job requires {item['that']}"
            problem, _, fix = reason.strip().partition(". ")
            raise Unmet(problem.removesuffix("."), fix, requirement.place_of("that"))


def _environment(fields: Fields) -> dict[str, str]:
    env = {}
    table = fields.mapping("env")
    for name, value in table.items():
        if not isinstance(value, str):
            fix = "If it is meant as text, such as JSON, put quotes around it."
            raise BadInput(f"the value of {name} is not a single value", fix, table.place_of(name))
        env[variable_name(name)] = str(value)
    return env


def _prepended(fields: Fields) -> dict[str, list[str]]:
    table = fields.mapping("prepend")
    each = Fields(table, "'prepend'", table.keys(), table.place)
    paths = {
        variable_name(name): [part for text in each.texts(name) for part in text.split(":") if part] for name in table
    }
    for name in table:
        if any(part.startswith("$") for part in paths[name]):
            fix = f"Give only the folders to add: what {name} holds on the node is kept. For the home folder, write ~."
            raise BadInput("no shell will expand the '$' in 'prepend'", fix, table.place_of(name))
    return {name: folders for name, folders in paths.items() if folders}
