"""Job files."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clusterctl import shipped
from clusterctl.documents.fields import Fields, whole_number
from clusterctl.documents.spelling import spelled, with_spelled_scalars
from clusterctl.documents.text import as_bytes
from clusterctl.documents.values import Items, Table, Text
from clusterctl.documents.yaml_file import read_yaml
from clusterctl.errors import BadInput, Place, suggest
from clusterctl.inventory.model import MAX_SLOTS, Inventory
from clusterctl.runs.launchers import LAUNCHERS
from clusterctl.templating.substitution import JobScope, job_scope
from clusterctl.units import parse_duration, parse_size

FORMAT = 1
MIN_LOG_SIZE = 64 * 1024
MIN_FAILURE_TIMEOUT = 3
MAX_WORD_BYTES = 128 * 1024 - 1  # Linux's limit on one argument or variable.

_KEYS = (
    "format", "name", "launcher", "nodes", "procs_per_node", "sync", "workdir", "python", "command", "env", "secrets",
    "vars", "stop_grace", "failure_timeout", "log_size",
)  # fmt: skip
_SET_BY_THE_LAUNCH = (
    "RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "CLUSTERCTL_RUN",
    "CLUSTERCTL_NODE", "CLUSTERCTL_ATTEMPT",
)  # fmt: skip


@dataclass(frozen=True)
class Job:
    name: str
    path: Path
    command: tuple[str, ...]
    env: dict[str, str]
    secrets: tuple[str, ...] = ()
    launcher: str = "torchrun"
    nodes: int | str | None = None
    procs_per_node: int | None = None
    sync: Path | None = None
    workdir: str | None = None
    python: str | None = None
    stop_grace: float = 10
    failure_timeout: float = 600
    log_size: int = 1024**3


def find_job(name: str) -> Path:
    folders = (Path("jobs"), shipped.JOBS)
    beside_us = [Path(name), Path(f"{name}.yaml"), Path(name, "job.yaml")]
    by_name = [folder / form for folder in folders for form in (f"{name}.yaml", f"{name}.yml", f"{name}/job.yaml")]
    for candidate in beside_us[:1] + by_name + beside_us[1:]:
        if os.path.isfile(candidate):
            return candidate
    files = [file for folder in folders for form in ("*.yaml", "*.yml", "*/job.yaml") for file in folder.glob(form)]
    raise BadInput(
        f"there is no job '{name}': not as a file, in ./jobs or built in", suggest(name, map(_name_of, files))
    )


def _name_of(path: Path) -> str:
    stem = path.resolve().parent.name if path.stem == "job" else path.stem
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", stem)[:64].strip(".-") or "job"


def load_job(path: Path, inventory: Inventory, settings: Mapping[str, str], arguments: Sequence[str]) -> Job:
    """`settings` are the -e variables and `arguments` what follows `--`. Neither is a template."""
    if path.suffix in (".py", ".sh"):
        raise BadInput(f"{path} is a script, not a job file", "Write a job that runs it: 'clusterctl init' starts one.")
    top = Place(str(path), 1)
    written = Fields(read_yaml(path, as_written=True), "the job", _KEYS, top)
    written.require_format(FORMAT)
    variables = inventory.job_vars | with_spelled_scalars(written.mapping("vars"))
    scope = job_scope(variables | {name: spelled(value) for name, value in settings.items()})
    fields = Fields(_substituted(written.table, scope, skip="vars"), "the job", _KEYS, top)
    _refuse_unused(settings, variables, scope)
    optional: dict[str, Any] = {
        "launcher": fields.parsed("launcher", _launcher),
        "nodes": _nodes(fields, inventory),
        "procs_per_node": fields.parsed("procs_per_node", whole_number(1, MAX_SLOTS)),
        "workdir": fields.text("workdir"),
        "python": fields.text("python"),
        "stop_grace": fields.parsed("stop_grace", parse_duration),
        "failure_timeout": fields.parsed("failure_timeout", _failure_timeout),
        "log_size": fields.parsed("log_size", _log_size),
    }
    command = _command(fields)
    return Job(
        name=fields.parsed("name", _job_name) or _name_of(path),
        path=path,
        command=(*command, *arguments),
        env=_environment(fields),
        secrets=tuple(_variable_name(name) for name in fields.texts("secrets")),
        sync=_sync_folder(fields, path.resolve().parent, command),
        **{key: value for key, value in optional.items() if value is not None},
    )


def _substituted(value: Any, scope: JobScope, skip: str | None = None) -> Any:
    """The same document with its variables filled in, and its places kept."""
    if isinstance(value, Table):
        table = Table(value.place)
        table.key_places = value.key_places
        table.update({key: _substituted(item, scope) for key, item in value.items() if key != skip})
        return table
    if isinstance(value, Items):
        items = Items(value.place)
        items.extend(_substituted(item, scope) for item in value)
        return items
    result = scope.resolve(value)
    if isinstance(result, list | dict):
        fix = "Turn it into text, with a filter such as to_json or join."
        raise BadInput(f"'{value}' gives a {type(result).__name__} where a single value belongs", fix, value.place)
    if "\0" in str(result) or len(as_bytes(str(result))) > MAX_WORD_BYTES:
        raise BadInput("a value is longer than 128 KiB or has a NUL character", "Put it in a file.", value.place)
    return Text(str(result), value.place, value.quoted)


def _refuse_unused(settings: Mapping[str, str], declared: Mapping[str, Any], scope: JobScope) -> None:
    """A misspelt -e would otherwise train for a month with the default."""
    for name in settings:
        if name not in declared and name not in scope.asked_for:
            raise BadInput(f"-e {name}: the job has no such variable", suggest(name, declared))


def _command(fields: Fields) -> list[str]:
    command = [str(word) for word in fields.texts("command")]
    example = "Give the program and its arguments as a list: command: [train.py, --steps, 100]"
    if not command or not command[0]:
        raise BadInput("the job has no command", example, fields.place_of("command"))
    is_one_string = not isinstance(fields.table["command"], list) and len(command[0].split()) > 1
    if is_one_string or re.search(r"\s-|\.py\s|^python\S*\s", command[0]):
        raise BadInput(
            "'command' has several words in one string, and no shell will split it", example, fields.place_of("command")
        )
    return command


def _environment(fields: Fields) -> dict[str, str]:
    env = {}
    table = fields.mapping("env")
    for name, value in table.items():
        if not isinstance(value, str):
            fix = "If it is meant as text, such as JSON, put quotes around it."
            raise BadInput(f"the value of {name} is not a single value", fix, table.place_of(name))
        env[_variable_name(name)] = str(value)
    return env


def _variable_name(name: Text) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_.]*", name):
        # Not quoted back: someone may have pasted NAME=secret.
        raise BadInput(
            "this is not the name of an environment variable",
            "Use letters, digits and '_'. Under 'env', write NAME: value.",
            name.place,
        )
    if name in _SET_BY_THE_LAUNCH:
        raise BadInput(f"{name} is set by clusterctl for every run", "Remove it from the job.", name.place)
    return str(name)


def _nodes(fields: Fields, inventory: Inventory) -> int | str | None:
    def count_or_pattern(text: str) -> int | str:
        if text.isascii() and text.isdigit():
            return whole_number(1, 100_000)(text)
        inventory.select(text)
        return text

    if isinstance(fields.table.get("nodes"), list):
        fields.table["nodes"] = ",".join(fields.texts("nodes"))
    return fields.parsed("nodes", count_or_pattern)


def _sync_folder(fields: Fields, beside_job: Path, command: list[str]) -> Path | None:
    if fields.has("sync") and fields.has("workdir"):
        fix = "Keep 'sync' to send code from here, or 'workdir' to use a folder that is on the nodes."
        raise BadInput("the job has both 'sync' and 'workdir'", fix, fields.place_of("workdir"))
    if written := fields.text("sync"):
        folder = (beside_job / os.path.expanduser(written)).resolve()
        if not folder.is_dir():
            fix = "Its path is relative to the job file."
            raise BadInput(f"the folder to sync, {folder}, does not exist", fix, fields.place_of("sync"))
        return folder
    scripts = [word for at, word in enumerate(command) if word.endswith((".py", ".sh")) or (not at and "/" in word)]
    runs_a_neighbour = any(not os.path.isabs(word) and os.path.isfile(beside_job / word) for word in scripts)
    return beside_job if runs_a_neighbour and not fields.has("workdir") else None


def is_relative_file(program: str) -> bool:
    """Whether a command's first word names a file in the working directory, rather than one on PATH."""
    return not os.path.isabs(program) and (program.endswith(".py") or "/" in program)


def _launcher(name: str) -> str:
    if name not in LAUNCHERS:
        raise BadInput(f"there is no launcher '{name}'", suggest(name, LAUNCHERS))
    return name


def _job_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError("up to 64 letters, digits, '.', '_' and '-'")
    return name


def _failure_timeout(text: str) -> float:
    if (seconds := parse_duration(text)) < MIN_FAILURE_TIMEOUT:
        raise ValueError(f"at least {MIN_FAILURE_TIMEOUT}s")
    return seconds


def _log_size(text: str) -> int:
    if (size := parse_size(text)) < MIN_LOG_SIZE:
        raise ValueError("at least 64KiB")
    return size
