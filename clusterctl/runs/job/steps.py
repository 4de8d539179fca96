"""A job's `before`, `after` and `outputs`."""

import posixpath
import re
from typing import Any

from clusterctl.documents.fields import Fields
from clusterctl.documents.values import Items, Table
from clusterctl.errors import BadInput, Place
from clusterctl.node.run.model.plan import Step
from clusterctl.runs.job.keys import OUTPUTS, STEP
from clusterctl.runs.job.substitution import filled, holds
from clusterctl.templating.substitution import JobScope


def words_of(fields: Fields, key: str) -> list[str]:
    """A program and its arguments."""
    words = [str(word) for word in fields.texts(key)]
    if not words or not words[0]:
        return []
    is_one_string = not isinstance(fields.table[key], list) and len(words[0].split()) > 1
    if is_one_string or re.search(r"\s-|\.py\s|^python\S*\s", words[0]):
        example = '[cp, -r, "{{ checkpoint }}/.", /archive]' if key == "upload" else "[train.py, --steps, 100]"
        fix = f"Give the program and its arguments as a list: {key}: {example}"
        raise BadInput(
            f"'{key}' has several words in one string, and no shell will split it", fix, fields.place_of(key)
        )
    return words


def paths_of(fields: Fields, key: str, may_be_patterns: bool = False) -> list[str]:
    """Paths on a node. A mistake in one would otherwise show only after the training, or never."""
    paths = [str(path) for path in fields.texts(key) if path]
    for path in paths:
        if re.search(r"(^|/)\$[A-Za-z_{]", path):
            fix = "For the home folder, write ~. For a variable of the job, write {{ name }}."
            raise BadInput(f"no shell will expand the '$' in {path}", fix, fields.place_of(key))
        if "*" in path and not may_be_patterns:
            raise BadInput(f"no shell will expand the '*' in {path}", "Name a file or a folder.", fields.place_of(key))
    return paths


def _path_of(fields: Fields, key: str) -> str | None:
    return paths_of(fields, key)[0] if fields.text(key) else None


def read_steps(job: Fields, part: str, scope: JobScope) -> list[Step]:
    """One that is not wanted stays in its place, with no command."""
    return [_step(item, scope) for item in job.items(part)]


def _step(item: Any, scope: JobScope) -> Step:
    if not isinstance(item, Table | Items):
        fix = "Give each step as a list of words, or with 'run':\n    before:\n      - [prepare.py, --out, data]"
        raise BadInput(f"'{item}' is not a step", fix, item.place)
    table = item if isinstance(item, Table) else Table(item.place, {"run": item})
    written = STEP.fields(table, table.place)
    if not written.has("run") and not written.has("share"):
        raise BadInput("the step has no 'run'", "Give it a program and its arguments: run: [prepare.py]", table.place)
    where = STEP.read(written, "where")
    if written.has("share") and where != "first":
        raise BadInput("'share' copies from the first node", "Add 'where: first'.", written.place_of("share"))
    is_wanted = holds(written, "when", scope)
    fields = filled(written, scope, STEP.keys() - {"when"} if is_wanted else ())
    command = words_of(fields, "run")
    return {
        "name": fields.text("name") or " ".join([*map(posixpath.basename, command[:1]), *command[1:]])[:60] or "Share",
        "command": command,
        "where": where,
        "chdir": _path_of(fields, "chdir"),
        "creates": _path_of(fields, "creates"),
        "share": paths_of(fields, "share") if written.has("share") else None,
        "collect": None,
    }


def read_outputs(job: Fields, scope: JobScope) -> tuple[list[str], str, list[Step]]:
    """The paths, the nodes that they come from, and the steps that upload them."""
    if not job.has("outputs"):
        return [], "any", []
    given = job.table["outputs"]
    table = given if isinstance(given, Table) else Table(given.place, {"paths": given})
    written = OUTPUTS.fields(table, table.place)
    if not written.has("paths"):
        raise BadInput("'outputs' has no 'paths'", "List the files or folders that the job makes.", table.place)
    where = OUTPUTS.read(written, "where")
    paths = paths_of(filled(written, scope, ["paths"]), "paths", may_be_patterns=written.has("upload"))
    _refuse_namesakes(paths, table.place)
    uploads: list[Step] = []
    for path in paths:
        is_in_home = written.has("upload") and path.partition("/")[0] == "~"
        output = f"{scope['home']}{path[1:]}" if is_in_home else path
        if command := words_of(filled(written, scope.adding(output=output), ["upload"]), "upload"):
            uploads.append(
                {
                    "name": f"Upload {path}",
                    "command": command,
                    "where": "every" if where == "every" else "first",
                    "chdir": None,
                    "creates": None,
                    "share": None,
                    "collect": None if uploads else paths,
                }
            )
    return paths, where, uploads


def _refuse_namesakes(paths: list[str], place: Place) -> None:
    """Outputs arrive side by side, each under the last part of its path."""
    by_name: dict[str, str] = {}
    for path in map(posixpath.normpath, paths):
        if (other := by_name.setdefault(posixpath.basename(path), path)) != path:
            problem = f"the outputs {other} and {path} have the same name, so one would replace the other"
            raise BadInput(problem, "List a folder above each of them instead.", place)
