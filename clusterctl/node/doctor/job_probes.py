"""Probes inside a job's environment. For a job with a container, the agent that serves these runs in it."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from typing import Any, Mapping, NamedTuple, TypedDict

from clusterctl.node import network
from clusterctl.node.deadlines import ProgramResult, TimedOut, last_line, run_within
from clusterctl.node.doctor import cleanup, login, storage
from clusterctl.node.doctor.probe_runner import MARGIN_SECONDS, Facts, Probe, gather
from clusterctl.node.imports import Imports, imports_of
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.control import preflight
from clusterctl.node.run.model.plan import NodePlan
from clusterctl.node.run.workers.environment import job_environment, workdir_of

# Where importing torch, DeepSpeed and their like would otherwise leave files.
_CACHES = ("TMPDIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "CUDA_CACHE_PATH", "MPLCONFIGDIR")
_MARK = "clusterctl-doctor "


class _Entered(NamedTuple):
    plan: NodePlan
    env: dict[str, str]


# Kept here, since a set-up script may export secrets, and is run only once.
_entered: list[_Entered] = []


class Request(TypedDict):
    needs: preflight.Needs
    report_program: str  # The program's text.
    script: str | None  # As the job names it.
    accelerator: str | None  # The kind to initialise.
    paths: dict[str, str]
    seconds: float
    import_seconds: float


class PythonReport(TypedDict, total=False):
    """What programs/python_report.py reported before it ended. With `trying`, it did not come back from that."""

    python: str
    executable: str
    packages: dict[str, str]
    failed_imports: dict[str, str]
    nccl: str
    devices: int
    device_problem: str
    trying: str | None
    ending: str
    bends_path: bool
    modules: list[str]


def enter(plan: NodePlan) -> None:
    cleanup.exit_with_connection()
    env = job_environment(plan)
    caches = tempfile.mkdtemp(prefix="clusterctl-doctor-")
    cleanup.on_exit(lambda: shutil.rmtree(caches, ignore_errors=True))
    _entered[:] = [_Entered(plan, {**env, **dict.fromkeys(_CACHES, caches), "PYTHONDONTWRITEBYTECODE": "1"})]


def probe_job(request: Request) -> Facts:
    plan = _entered[0].plan
    paths = {key: os.path.join(workdir_of(plan), os.path.expanduser(path)) for key, path in request["paths"].items()}
    probes: dict[str, Probe] = {
        "program": lambda: _lacking(request["needs"]),
        "paths": lambda: storage.places(paths, request["seconds"]),
    }
    if plan["container"]:
        probes.update(shm=storage.shared_memory, memlock=login.memlock)
    facts = gather(probes, request["seconds"], MARGIN_SECONDS)
    return {
        **facts,
        **gather({"python_report": lambda: _python_report(request)}, request["import_seconds"], MARGIN_SECONDS),
    }


def _lacking(needs: preflight.Needs) -> list[tuple[str, str, bool]]:
    """Each problem, its fix, and whether a step of the job could see to it."""
    try:
        return [
            (each.problem, each.fix, True)
            for each in preflight.missing_requirements(_entered[0].plan, needs, _entered[0].env)
        ]
    except Refusal as refusal:
        return [(refusal.problem, refusal.fix, False)]


def _under_python(program: str, argument: Any, seconds: float, variables: Mapping[str, str]) -> ProgramResult:
    plan, env = _entered[0]
    if not (python := shutil.which(plan["python"], path=env.get("PATH"))):
        raise Refusal(f"the Python {plan['python']} does not exist", "See the check 'program'.")
    return run_within([python, "-c", program, json.dumps(argument)], seconds, {**env, **variables}, workdir_of(plan))


def _reported(output: str) -> dict[str, Any]:
    """A module may print what it likes, even half a line."""
    notes = (line.partition(_MARK)[2] for line in output.split("\n")[:-1])
    return {key: value for note in notes if note for key, value in json.loads(note).items()}


def _python_report(request: Request) -> PythonReport | None:
    plan, env = _entered[0]
    if not request["needs"]["python"] and not shutil.which(plan["python"], path=env.get("PATH")):
        return None
    folders = [each for each in env.get("PYTHONPATH", "").split(":") if each.startswith(workdir_of(plan))]
    script = request["script"] and os.path.join(workdir_of(plan), request["script"])
    own: Imports = imports_of(script, folders) if script else {"modules": [], "bends_path": False}
    modules = list(dict.fromkeys([*request["needs"]["modules"], *own["modules"]]))
    try:
        argument = {"modules": modules, "accelerator": request["accelerator"]}
        result = _under_python(request["report_program"], argument, request["import_seconds"], {})
        output, ending = result.out, f"Python ended with status {result.status}: {last_line(result.err)}".rstrip(": ")
    except TimedOut as late:
        output, ending = late.out, f"no answer within {request['import_seconds']:g} s"
    if "packages" not in (reported := _reported(output)):
        raise Refusal(f"the job's Python does not work: {ending}", "Run it there by hand.")
    return {**reported, "ending": ending, "bends_path": own["bends_path"], "modules": modules}  # type: ignore[return-value]


def require_torch() -> None:
    plan, env = _entered[0]
    needs: preflight.Needs = {
        "python": plan["python"], "modules": ["torch"], "workdir": None, "script": None, "program": None,
        "open_mpi": False, "torch": False, "overruled": [],
    }  # fmt: skip
    for refusal in preflight.missing_requirements(plan, needs, env):
        raise refusal


def free_port(address: str) -> int:
    with network.claim_port(address) as claim:
        return int(claim.getsockname()[1])


def all_reduce(program: str, argument: Any, variables: Mapping[str, str], seconds: float) -> dict[str, Any]:
    """Be one rank of it."""
    try:
        result = _under_python(program, argument, seconds, variables)
    except TimedOut:
        raise Refusal(f"it did not end within {seconds:g} s") from None
    if "problem" in (reported := _reported(result.out)) or "rate" not in reported:
        raise Refusal(reported.get("problem") or last_line(result.err) or f"a rank ended with status {result.status}")
    return reported
