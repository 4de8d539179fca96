"""A built-in job as a folder of the user's own, which needs nothing outside itself."""

import os
import shutil
import tempfile
from pathlib import Path

from clusterctl import shipped
from clusterctl.documents.text import read_text
from clusterctl.documents.values import Table
from clusterctl.documents.yaml_file import read_yaml
from clusterctl.errors import BadInput, suggest
from clusterctl.runs.job.job_file import OWN_JOBS, jobs_in


def built_in_job(name: str) -> Path:
    built_in = jobs_in(shipped.JOBS)
    if name not in built_in:
        raise BadInput(f"there is no built-in job '{name}'", suggest(name, built_in))
    return built_in[name]


def in_the_way(name: str) -> Path | None:
    """What a copy would replace, or be hidden by."""
    return next(filter(os.path.lexists, (OWN_JOBS / f"{name}{end}" for end in ("", ".yaml", ".yml"))), None)


def copy_job(name: str, first_line: str) -> Path:
    """Where jobs share a folder of code, the copy gets that code without the others' programs."""
    file = built_in_job(name)
    written = read_yaml(file, as_written=True)
    code = _code_of(file, written)
    lines = read_text(file).splitlines()
    if code != file.parent:
        lines[written.place_of("sync").line - 1] = "sync: ."
    others = {other: read_yaml(other, as_written=True) for other in jobs_in(shipped.JOBS).values()}
    programs = {_program_of(each) for other, each in others.items() if _code_of(other, each) == code}
    left_out = shutil.ignore_patterns("__pycache__", *(programs - {_program_of(written)}))

    OWN_JOBS.mkdir(exist_ok=True)
    # An interrupted copy must not pass for a job.
    with tempfile.TemporaryDirectory(prefix=".", dir=OWN_JOBS) as scratch:
        copy = Path(scratch, name)
        for folder in dict.fromkeys((code, file.parent)):
            shutil.copytree(folder, copy, ignore=left_out, dirs_exist_ok=True)
        (copy / file.name).write_text("\n".join([first_line, *lines, ""]), encoding="utf-8")
        return copy.rename(OWN_JOBS / name)


def _code_of(file: Path, written: Table) -> Path:
    return (file.parent / str(written.get("sync", "."))).resolve()


def _program_of(written: Table) -> str:
    return str(written.get("command", [""])[0])
