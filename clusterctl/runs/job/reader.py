"""Reading a job's file, or a dict in its place, together with the jobs that it extends."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clusterctl.documents.fields import Fields
from clusterctl.documents.python_values import from_python
from clusterctl.documents.values import Table, is_null
from clusterctl.documents.yaml_file import read_yaml
from clusterctl.errors import BadInput, Place
from clusterctl.runs.job.job_file import DICT_JOB, candidates, job_suggestion
from clusterctl.runs.job.keys import JOB

FORMAT = 1
_MERGED_BY_KEY = ("vars", "env", "prepend", "files", "container", "slurm")
_NOT_INHERITED = ("name", "description")
# To choose one of these is to drop the base's choice.
_ALTERNATIVES = ({"python", "venv", "conda"}, {"sync", "workdir"})
_IMAGE_ALTERNATIVES = ({"image", "tarball", "dockerfile"},)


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
    found = list(candidates(name, path.parent))
    if not (base := next((each for each in found if each.resolve() not in chain), None)):
        if found:
            raise BadInput(f"'{name}' leads back to this job", "A job cannot extend itself.", own.place_of("extends"))
        raise BadInput(f"there is no job '{name}' to extend", job_suggestion(name), own.place_of("extends"))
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
    inherited = {key: value for key, value in base.items() if key not in dropped}
    given = {key: value for key, value in own.items() if key in chosen or key not in base}
    return Table(own.place, inherited | given, base.key_places | own.key_places)
