"""A job: its settings, which are known once it is read, and its program, which is worked out for each node."""

import contextlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clusterctl.documents.fields import Fields, one_of, truth, whole_number
from clusterctl.documents.spelling import spelled, with_spelled_scalars
from clusterctl.documents.values import Table, Text
from clusterctl.errors import BadInput, suggest
from clusterctl.inventory.model import MAX_SLOTS, Inventory
from clusterctl.inventory.slurm import KEYS as SLURM_KEYS
from clusterctl.inventory.slurm import SlurmSettings, read_slurm
from clusterctl.node.run.model.plan import Program
from clusterctl.node.run.model.spec import Notify, Signature
from clusterctl.node.run.planning.launchers import LAUNCHERS
from clusterctl.node.run.planning.node_plan import Layout
from clusterctl.runs.job.checkpoints import Checkpoints, read_checkpoints
from clusterctl.runs.job.container import Container, read_container
from clusterctl.runs.job.job_file import DICT_JOB, KEYS, folder_of, name_of, read_job_dict, read_job_file, relative_to
from clusterctl.runs.job.networks import NETWORKS
from clusterctl.runs.job.notify import read_notify
from clusterctl.runs.job.program import read_program, variable_name
from clusterctl.runs.job.recovery import RECOVERY_KEYS, Recovery, read_recovery
from clusterctl.runs.job.signatures import load_signatures
from clusterctl.runs.job.substitution import filled
from clusterctl.templating.substitution import NOT_YET_KNOWN, JobScope, NotYetKnown
from clusterctl.units import parse_size

MIN_LOG_SIZE = 64 * 1024

_SETTINGS = (
    "name", "launcher", "slurm_variables", "check_world_size", "nodes", "procs_per_node", "devices_per_proc", "sync",
    "workdir", "python", "venv", "conda", "container", "network", "secrets", "log_size", "signatures",
    "notify", "group", "slurm", *RECOVERY_KEYS,
)  # fmt: skip


class Facts(Layout):
    """What the plan adds to a job's variables. A variable of the user's with one of these names wins."""

    procs_per_node: int
    even_nodes: bool
    accelerator: str
    node: str
    run_id: str
    workdir: str
    home: str


@dataclass(frozen=True)
class Job:
    name: str
    path: Path
    written: Fields
    declared: Mapping[str, Any]
    settings: Mapping[str, Any]  # From -e.
    arguments: Sequence[str]
    templates: dict[str, str]  # By path, as each is first read.
    recovery: Recovery
    signatures: list[Signature]
    slurm: SlurmSettings
    checkpoints: Checkpoints | None = None
    notify: Notify | None = None
    secrets: tuple[str, ...] = ()
    launcher: str = "torchrun"
    slurm_variables: bool = False
    check_world_size: bool = True
    nodes: int | str | None = None
    group: str | None = None
    procs_per_node: int | None = None
    devices_per_proc: int | None = None
    sync: Path | None = None
    workdir: str | None = None
    python: str | None = None
    venv: str | None = None
    conda: str | None = None
    container: Container | None = None
    network: str | None = None
    log_size: int = 1024**3

    def program(self, facts: Facts | None = None) -> Program:
        """Without facts it raises NotYetKnown, if the job uses one."""
        scope = _scope(self.declared, self.settings, facts)
        filled(self.written, scope, _SETTINGS)  # So that their variables count as used.
        program = read_program(self.written, scope, self.arguments, self.templates)
        filled(self.written, scope, ["checkpoints"])  # Only now, since it may rely on what the job requires.
        varying = (scope.asked_for & Layout.__annotations__.keys()) - {*self.declared, *self.settings}
        program["assumes"] = {name: scope[name] for name in sorted(varying)}
        # A misspelt -e would otherwise train for a month with the default.
        for name in self.settings:
            if name not in self.declared and name not in scope.asked_for:
                raise BadInput(f"-e {name}: the job has no such variable", _instead_of(name, self.declared))
        return program

    def planned(self, facts: Facts | None) -> "Job":
        """With `checkpoints` filled in, once for all nodes. Each then puts in its own home and working directory."""
        anywhere = {"home": "~", "workdir": ".", "node": NOT_YET_KNOWN, "node_rank": NOT_YET_KNOWN}
        scope = _scope(anywhere | dict(self.declared), self.settings, facts)
        return replace(self, checkpoints=read_checkpoints(filled(self.written, scope, ["checkpoints"])))


def _instead_of(setting: str, declared: Collection[str]) -> str:
    if setting in KEYS:
        return f'It is a key of the job file. Set it there, or write there: {setting}: "{{{{ {setting} }}}}"'
    return suggest(setting, (name for name in declared if not name.startswith("clusterctl_")))  # Those are bootstrap's.


def _scope(declared: Mapping[str, Any], settings: Mapping[str, Any], facts: Facts | None) -> JobScope:
    planned = facts or dict.fromkeys(Facts.__annotations__, NOT_YET_KNOWN)
    return JobScope({**planned, **declared, **settings}, planned.keys() - {*declared, *settings})


def load_job(
    job: Path | Mapping[str, Any], inventory: Inventory, settings: Mapping[str, str], arguments: Sequence[str]
) -> Job:
    """`settings` are the -e variables and `arguments` what follows `--`. Neither is a template."""
    written, path = (read_job_dict(job), DICT_JOB) if isinstance(job, Mapping) else (read_job_file(job), job)
    return job_from(written, path, inventory, settings, arguments, {})


def job_from(
    written: Fields,
    path: Path,
    inventory: Inventory,
    settings: Mapping[str, str],
    arguments: Sequence[str],
    templates: dict[str, str],
    known_settings: Collection[str] = (),
) -> Job:
    declared = dict.fromkeys(known_settings) | inventory.job_vars | with_spelled_scalars(written.mapping("vars"))
    given = {name: spelled(value) for name, value in settings.items()}
    scope = _scope(declared, given, None)
    fields = filled(written, scope, _SETTINGS)
    optional: dict[str, Any] = {
        "launcher": fields.parsed("launcher", _launcher),
        "nodes": _nodes(fields, inventory),
        "group": fields.parsed("group", lambda text: _pattern(text, inventory)) if fields.text("group") else None,
        "container": read_container(fields, _beside_image(fields, path)),
        "network": fields.parsed("network", one_of(*NETWORKS)) if fields.text("network") else None,
        "notify": read_notify(fields),
        "log_size": fields.parsed("log_size", _log_size),
        **{key: fields.parsed(key, whole_number(1, MAX_SLOTS)) for key in ("procs_per_node", "devices_per_proc")},
        **{key: fields.parsed(key, truth) for key in ("slurm_variables", "check_world_size")},
        **{key: fields.text(key) or None for key in ("workdir", "python", "venv", "conda")},
    }
    job = Job(
        name=fields.parsed("name", _job_name) or name_of(path),
        path=path,
        written=written,
        declared=declared,
        settings=given,
        arguments=arguments,
        templates=templates,
        recovery=read_recovery(fields),
        signatures=load_signatures(fields),
        slurm=read_slurm(Fields(fields.table.get("slurm"), "'slurm'", SLURM_KEYS, fields.place_of("slurm"))),
        secrets=tuple(variable_name(name) for name in fields.texts("secrets")),
        sync=_sync_folder(fields, written, scope),
        **{key: value for key, value in optional.items() if value is not None},
    )
    _refuse_clashes(job, fields)
    with contextlib.suppress(NotYetKnown):
        job.program()  # Most faults show before any node is asked.
    try:
        return job.planned(None)
    except NotYetKnown:
        return replace(job, checkpoints=Checkpoints(path="."))  # Until the plan is made, only that there are some.


def _refuse_clashes(job: Job, fields: Fields) -> None:
    chosen = [key for key in ("python", "venv", "conda") if getattr(job, key)]
    if len(chosen) > 1:
        problem = f"the job has both '{chosen[0]}' and '{chosen[1]}'"
        raise BadInput(problem, "Each names the job's Python. Keep one.", fields.place_of(chosen[1]))
    for key, is_set in (("slurm_variables", job.slurm_variables), ("check_world_size", not job.check_world_size)):
        if is_set and job.launcher != "node":
            raise BadInput(
                f"'{key}' is for a script that starts its own ranks", "Add 'launcher: node'.", fields.place_of(key)
            )
    if job.container and job.launcher == "mpirun":
        fix = "Use torchrun, or the long-lived containers of bootstrap's ssh_container."
        raise BadInput("mpirun cannot start its ranks in containers", fix, fields.place_of("container"))


def _beside_image(fields: Fields, path: Path) -> Path:
    container = fields.table.get("container")
    paths = (
        [container[key] for key in ("dockerfile", "tarball") if key in container]
        if isinstance(container, Table)
        else []
    )
    return folder_of(paths[0]) if paths else path.resolve().parent


def _pattern(text: str, inventory: Inventory) -> str:
    if inventory.slurm is None:
        inventory.select(text)
    return text


def _nodes(fields: Fields, inventory: Inventory) -> int | str | None:
    def count_or_pattern(text: str) -> int | str:
        if text.isascii() and text.isdigit():
            return whole_number(1, 100_000)(text)
        return _pattern(text, inventory)

    if isinstance(fields.table.get("nodes"), list):
        fields.table["nodes"] = ",".join(fields.texts("nodes"))
    return fields.parsed("nodes", count_or_pattern)


def _sync_folder(fields: Fields, written: Fields, scope: JobScope) -> Path | None:
    if fields.text("sync") and fields.text("workdir"):
        fix = "Keep 'sync' to send code from here, or 'workdir' to use a folder that is on the nodes."
        raise BadInput("the job has both 'sync' and 'workdir'", fix, fields.place_of("workdir"))
    if named := fields.text("sync"):
        folder = (folder_of(fields.table["sync"]) / os.path.expanduser(named)).resolve()
        if not folder.is_dir():
            fix = f"Its path is relative to {relative_to(fields.place_of('sync'))}."
            raise BadInput(f"the folder to sync, {folder}, does not exist", fix, fields.place_of("sync"))
        return folder
    if fields.text("workdir"):
        return None
    command: list[Text] = written.texts("command")
    for at, unfilled in enumerate(command):
        with contextlib.suppress(BadInput):  # The program reports it.
            word = str(scope.resolve(unfilled))
            is_script = word.endswith((".py", ".sh")) or (not at and "/" in word)
            is_input = fields.text("launcher") == "llamafactory" and word.endswith((".yaml", ".yml", ".json"))
            if (is_script or is_input) and not os.path.isabs(word) and os.path.isfile(folder_of(unfilled) / word):
                return folder_of(unfilled)
    return None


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


def _log_size(text: str) -> int:
    if (size := parse_size(text)) < MIN_LOG_SIZE:
        raise ValueError("at least 64KiB")
    return size
