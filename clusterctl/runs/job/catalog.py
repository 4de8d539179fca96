"""The jobs that can be launched by name, described as written: with no inventory, and no template filled in."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clusterctl import shipped
from clusterctl.documents.comments import Comments
from clusterctl.documents.fields import Fields
from clusterctl.documents.text import read_text
from clusterctl.documents.values import Table
from clusterctl.errors import BadInput
from clusterctl.runs.job.job_file import OWN_JOBS, jobs_in, launch_name
from clusterctl.runs.job.model import Job
from clusterctl.runs.job.reader import read_job_file


@dataclass(frozen=True)
class Variable:
    name: str
    default: Any
    comment: str = ""
    heading: str = ""  # The comment above it, which often covers the following variables too.


@dataclass(frozen=True)
class Summary:
    """`environment` is the name under which bootstrap makes the one that the job comes with."""

    name: str
    path: Path
    launcher: str | None = None
    description: str = ""
    environment: str | None = None
    variables: tuple[Variable, ...] = ()
    error: BadInput | None = None

    @property
    def is_built_in(self) -> bool:
        return self.path.resolve().is_relative_to(shipped.JOBS)


def list_jobs() -> list[Summary]:
    """A job in ./jobs hides the built-in one of its name. A broken file gives a summary with its error."""
    summaries = []
    for name, path in sorted((jobs_in(shipped.JOBS) | jobs_in(OWN_JOBS)).items()):
        try:
            summaries.append(summarize(path))
        except BadInput as error:
            summaries.append(Summary(name, path, error=error))
    return summaries


def summarize(path: Path) -> Summary:
    fields = read_job_file(path)
    name = launch_name(path)
    return Summary(
        name,
        path,
        launcher=fields.text("launcher") or Job.launcher,
        description=" ".join((fields.text("description") or "").split()),
        environment=_environment(name, fields),
        variables=_variables(fields.mapping("vars")),
    )


def _environment(name: str, fields: Fields) -> str | None:
    """Its own, or that of the job which it names or from which it inherits the choice."""
    names = [name]
    for key in filter(fields.has, ("venv", "conda")):
        names += [fields.text(key) or name, launch_name(Path(fields.place_of(key).file))]
    defined = {file.parent.name for folder in (OWN_JOBS, shipped.JOBS) for file in folder.glob("*/environment.yaml")}
    return next((each for each in names if each in defined), None)


def _variables(table: Table) -> tuple[Variable, ...]:
    """With `extends`, they come from several files."""
    comments_of = functools.cache(lambda file: Comments(read_text(Path(file))))
    places = [table.place_of(name) for name in table]
    variables = []
    for (name, default), place in zip(table.items(), places, strict=True):
        # Where several share a line, a comment there is about none of them in particular.
        line = place.line if place.line and places.count(place) == 1 else 0
        comments = comments_of(place.file)
        variables.append(Variable(str(name), default, comments.beside(line), comments.above(line)))
    return tuple(variables)
