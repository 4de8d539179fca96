"""Finding a job's file, and where its relative paths start."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from clusterctl import shipped
from clusterctl.errors import BadInput, Place, suggest

OWN_JOBS = Path("jobs")
DICT_JOB = Path("<job>")  # A job that is given as a dict counts as this file, in the current folder.
_FORMS = ("*.yaml", "*.yml", "*/job.yaml")  # In the order in which a launch tries them.


def find_job(name: str) -> Path:
    if found := next(candidates(name, Path()), None):
        return found
    raise BadInput(f"there is no job '{name}': not as a file, in ./jobs or built in", job_suggestion(name))


def candidates(name: str, beside: Path) -> Iterator[Path]:
    forms = [form.replace("*", name) for form in _FORMS]
    by_name = (folder / form for folder in (OWN_JOBS, shipped.JOBS) for form in forms)
    return filter(os.path.isfile, (beside / os.path.expanduser(name), *by_name, *(beside / form for form in forms)))


def job_suggestion(name: str) -> str:
    return suggest(name, [*jobs_in(OWN_JOBS), *jobs_in(shipped.JOBS)])


def jobs_in(folder: Path) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for form in _FORMS:
        for path in filter(os.path.isfile, folder.glob(form)):
            if not (name := launch_name(path)).startswith("."):
                found.setdefault(name, path)
    return found


def launch_name(path: Path) -> str:
    return path.absolute().parent.name if path.name == "job.yaml" else path.stem


def name_of(path: Path) -> str:
    stem = path.resolve().parent.name if path.stem == "job" else path.stem
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", stem)[:64].strip(".-") or "job"


def folder_of(value: Any) -> Path:
    """A relative path starts from the file that it is written in, which may be an extended one."""
    return Path(value.place.file).resolve().parent


def relative_to(place: Place) -> str:
    """What a relative path starts from, for a message."""
    return "the current folder" if Path(place.file).name.startswith(DICT_JOB.name) else "the job file"
