"""A job: its settings, which are known once it is read, and its program, which is worked out for each node."""

import contextlib
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from clusterctl.documents.fields import Fields, whole_number
from clusterctl.documents.spelling import spelled, with_spelled_scalars
from clusterctl.documents.values import Table, Text
from clusterctl.errors import BadInput, suggest
from clusterctl.inventory.keys import SLURM
from clusterctl.inventory.model import Inventory
from clusterctl.inventory.slurm import SlurmSettings, read_slurm
from clusterctl.node.run.model.plan import Program
from clusterctl.node.run.model.spec import Notify, Signature
from clusterctl.node.run.planning.node_plan import Layout
from clusterctl.runs.job.checkpoints import Checkpoints, read_checkpoints, read_upload
from clusterctl.runs.job.container import Container, read_container
from clusterctl.runs.job.job_file import DICT_JOB, folder_of, name_of, relative_to
from clusterctl.runs.job.keys import JOB, JobKeys, Recovery
from clusterctl.runs.job.notify import read_notify
from clusterctl.runs.job.program import read_program
from clusterctl.runs.job.reader import read_job_dict, read_job_file
from clusterctl.runs.job.signatures import load_signatures
from clusterctl.runs.job.substitution import filled
from clusterctl.templating.substitution import NOT_YET_KNOWN, JobScope, NotYetKnown

# With nothing to bring a run back, a blip in the network must not end it. With restarts, waiting only costs time.
_FAILURE_TIMEOUT_WITH_RESTARTS = 15


class Facts(Layout):
    """What the plan adds to a job's variables. A variable of the user's with one of these names wins."""

    procs_per_node: int
    even_nodes: bool
    accelerator: str
    node: str
    run_id: str
    workdir: str
    home: str


@dataclass(frozen=True, kw_only=True)
class Job(JobKeys):
    path: Path
    written: Fields
    declared: Mapping[str, Any]
    settings: Mapping[str, Any]  # From -e.
    arguments: Sequence[str]
    templates: dict[str, str]  # By path, as each is first read.
    recovery: Recovery
    signatures: list[Signature]
    slurm: SlurmSettings
    notify: Notify | None
    nodes: int | str | None
    sync: Path | None
    container: Container | None
    checkpoints: Checkpoints | None = None

    def program(self, facts: Facts | None = None) -> Program:
        """Without facts it raises NotYetKnown, if the job uses one."""
        scope = _scope(self.declared, self.settings, facts)
        filled(self.written, scope, _SETTINGS)  # So that their variables count as used.
        program = read_program(self.written, scope, self.arguments, self.templates)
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
        checkpoints = read_checkpoints(self.written, scope)
        if checkpoints and facts and read_upload(self.written, _scope(self.declared, self.settings, facts)):
            checkpoints = replace(checkpoints, has_upload=True)
        return replace(self, checkpoints=checkpoints)


# The keys that are filled in once, before there is a plan.
_SETTINGS = {*JobKeys.__annotations__, *Recovery.__annotations__, *Job.__annotations__} & JOB.keys() - {"checkpoints"}


def _instead_of(setting: str, declared: Collection[str]) -> str:
    if setting in JOB:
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
    fields.parsed("group", lambda text: text and _pattern(text, inventory))
    simple = JOB.read_all(fields, JobKeys.__annotations__)
    job = Job(
        name=simple.pop("name", None) or name_of(path),
        **simple,
        nodes=_nodes(fields, inventory),
        container=read_container(fields, _beside_image(fields, path)),
        notify=read_notify(fields),
        path=path,
        written=written,
        declared=declared,
        settings=given,
        arguments=arguments,
        templates=templates,
        recovery=_recovery(fields),
        signatures=load_signatures(fields),
        slurm=read_slurm(SLURM.fields(fields.table.get("slurm"), fields.place_of("slurm"))),
        sync=_sync_folder(fields, written, scope),
    )
    _refuse_clashes(job, fields)
    with contextlib.suppress(NotYetKnown):
        job.program()  # Most faults show before any node is asked.
    try:
        return job.planned(None)
    except NotYetKnown:
        return replace(job, checkpoints=Checkpoints(path="."))  # Until the plan is made, only that there are some.


def _recovery(fields: Fields) -> Recovery:
    recovery = Recovery(**JOB.read_all(fields, Recovery.__annotations__))
    if fields.text("save_time") and not recovery.save_signal:
        fix = "Add the signal that makes the ranks save, such as 'save_signal: SIGUSR1'."
        raise BadInput("'save_time' goes with 'save_signal'", fix, fields.place_of("save_time"))
    if recovery.restarts and not fields.text("failure_timeout"):
        return replace(recovery, failure_timeout=_FAILURE_TIMEOUT_WITH_RESTARTS)
    return recovery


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
    paths = [container[key] for key in ("dockerfile", "tarball") if isinstance(container, Table) and key in container]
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
