"""Finding a job's file, and reading it, or a dict in its place, together with the jobs that it extends."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from clusterctl import shipped
from clusterctl.documents.fields import Fields
from clusterctl.documents.python_values import from_python
from clusterctl.documents.values import Table, is_null
from clusterctl.documents.yaml_file import read_yaml
from clusterctl.errors import BadInput, Place, suggest
from clusterctl.runs.job.keys import JOB

FORMAT = 1

OWN_JOBS = Path("jobs")
DICT_JOB = Path("<job>")  # A job that is given as a dict counts as this file, in the current folder.
_FORMS = ("*.yaml", "*.yml", "*/job.yaml")  # In the order in which a launch tries them.
_MERGED_BY_KEY = ("vars", "env", "prepend", "files", "container", "slurm")
_NOT_INHERITED = ("name", "description")
# To choose one of these is to drop the base's choice.
_ALTERNATIVES = ({"python", "venv", "conda"}, {"sync", "workdir"})
_IMAGE_ALTERNATIVES = ({"image", "tarball", "dockerfile"},)


def find_job(name: str) -> Path:
    if found := next(_candidates(name, Path()), None):
        return found
    raise BadInput(f"there is no job '{name}': not as a file, in ./jobs or built in", _suggestion(name))


def _candidates(name: str, beside: Path) -> Iterator[Path]:
    forms = [form.replace("*", name) for form in _FORMS]
    by_name = (folder / form for folder in (OWN_JOBS, shipped.JOBS) for form in forms)
    return filter(os.path.isfile, (beside / os.path.expanduser(name), *by_name, *(beside / form for form in forms)))


def _suggestion(name: str) -> str:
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


def read_job_dict(job: Mapping[str, Any]) -> Fields:
    own = from_python(job, str(DICT_JOB))
    fields = _with_base(JOB.fields(own, own.place), DICT_JOB, ())
    _remove_none(own, fields.table, "")
    return fields


def _remove_none(own: Any, merged: Any, name: str) -> None:
    """Where a null would reach the program as that word."""
    if isinstance(own, Table) and name != "vars":
        for key, item in list(own.items()):
            if is_null(item) and name in ("env", "files", "build_args"):
                merged.pop(key, None)
            _remove_none(item, merged.get(key), key)
    elif isinstance(own, list):
        for item in own:
            if is_null(item):
                raise BadInput("a list has None", "Leave it out, or give text.", item.place)
            _remove_none(item, item, "")


def read_job_file(path: Path, extended_by: tuple[Path, ...] = ()) -> Fields:
    """Nothing is substituted yet."""
    if path.suffix in (".py", ".sh"):
        raise BadInput(f"{path} is a script, not a job file", "Write a job that runs it: 'clusterctl init' starts one.")
    own = JOB.fields(read_yaml(path, as_written=True), Place(str(path), 1))
    return _with_base(own, path, extended_by)


def _with_base(own: Fields, path: Path, extended_by: tuple[Path, ...]) -> Fields:
    own.require_format(FORMAT)
    if not (name := own.text("extends")):
        return own
    chain = (*extended_by, path.resolve())
    # A job may take the name of the built-in one that it extends.
    found = list(_candidates(name, path.parent))
    if not (base := next((each for each in found if each.resolve() not in chain), None)):
        if found:
            raise BadInput(f"'{name}' leads back to this job", "A job cannot extend itself.", own.place_of("extends"))
        raise BadInput(f"there is no job '{name}' to extend", _suggestion(name), own.place_of("extends"))
    inherited = read_job_file(base, chain).table
    for key in _NOT_INHERITED:
        inherited.pop(key, None)
    merged = _overlaid(inherited, own.table, _ALTERNATIVES)
    for key in _MERGED_BY_KEY:
        if isinstance(inherited.get(key), Table) and isinstance(own.table.get(key), Table):
            merged[key] = _overlaid(inherited[key], own.table[key], _IMAGE_ALTERNATIVES if key == "container" else ())
    own.table = merged
    return own


def _overlaid(base: Table, own: Table, alternatives: tuple[set[str], ...]) -> Table:
    chosen = {key for key, value in own.items() if not is_null(value)}
    dropped = {key for group in alternatives if group & chosen for key in group} | own.keys()
    merged = Table(own.place)
    merged.key_places = base.key_places | own.key_places
    merged.update({key: value for key, value in base.items() if key not in dropped})
    merged.update({key: value for key, value in own.items() if key in chosen or key not in base})
    return merged
