"""What a launch needs to know about a node, and what it checks there before any rank starts."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import TypedDict

from clusterctl.node import network, rdma
from clusterctl.node.accelerators import DEVICE_VARIABLES, Accelerators, find_accelerators
from clusterctl.node.deadlines import run_within
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.control import torch_check
from clusterctl.node.run.model.plan import ContainerPlan, NodePlan
from clusterctl.node.run.planning.launchers import accelerate, deepspeed
from clusterctl.node.run.record import daemon, drains
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.slots import orphans
from clusterctl.node.run.slots.queue_order import Entry
from clusterctl.node.run.slots.visible_devices import ACCELERATOR
from clusterctl.node.run.workers import activation, containers
from clusterctl.node.run.workers.environment import job_environment, upload_environment
from clusterctl.node.system_files import read

_DEFAULTED = ("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "OMP_NUM_THREADS", *DEVICE_VARIABLES)
_FIND_MODULES = "import importlib.util as u,sys;print(*[m for m in sys.argv[1:] if not u.find_spec(m)])"
_CONTAINER_SECONDS = 300
_ANSWER_SECONDS = 120
# What an engine adds after the cause.
_TRAILER = re.compile("^(See|Run) |error waiting for container")
_RESULT = "clusterctl-check "


class SurveyRequest(TypedDict):
    python: str | None
    venv: str | None
    conda: str | None
    work_root: str
    workdir: str | None
    is_worker: bool
    has_slots: bool


class Survey(TypedDict):
    whereabouts: network.Whereabouts
    accelerators: Accelerators
    has_infiniband: bool
    python: str
    home: str
    work_root: str
    workdir: str | None
    path: str
    preset: dict[str, str]
    drains: dict[str, drains.Note]
    leases: list[Entry]


def survey(request: SurveyRequest) -> Survey:
    none: Accelerators = {"kind": "cpu", "ids": []}
    workdir = request["workdir"]
    return {
        "whereabouts": network.whereabouts(),
        "accelerators": find_accelerators(despite_faults=request["has_slots"]) if request["is_worker"] else none,
        "has_infiniband": bool(rdma.usable_adapters()),
        "python": locate_python(request),
        "home": str(Path.home()),
        "work_root": os.path.expanduser(request["work_root"]),
        "workdir": workdir and str(Path.home() / os.path.expanduser(workdir)),
        "path": os.environ.get("PATH", os.defpath),
        "preset": _preset_variables(),
        "leases": orphans.lasting_entries(),
        "drains": drains.read(),
    }


def locate_python(request: SurveyRequest) -> str:
    if wanted := request["python"]:
        return str(Path.home() / os.path.expanduser(wanted)) if "/" in wanted else shutil.which(wanted) or wanted
    if wanted := request["venv"] or request["conda"]:
        folder = activation.locate("venv" if request["venv"] else "conda", wanted, os.environ)
        return f"{folder}/bin/python" if folder else "python"
    default = os.path.expanduser(f"{activation.BOOTSTRAPPED}/default")
    is_whole = os.path.exists(f"{default}/bin/python") and not os.path.exists(f"{default}.unfinished")
    return f"{default}/bin/python" if is_whole else shutil.which("python3") or sys.executable


def path_with(python: str, path: str) -> str:
    """The tools beside the interpreter, such as ninja, are found as in an activated environment."""
    folder = os.path.dirname(python)
    return path if not folder or folder in path.split(":") else f"{folder}:{path}"


def _preset_variables() -> dict[str, str]:
    """Those that we would set, but that the user has already chosen on this node."""
    preset = {name: os.environ[name] for name in _DEFAULTED if name in os.environ}
    for file in (os.environ.get("NCCL_CONF_FILE", "~/.nccl.conf"), "/etc/nccl.conf"):
        if found := re.search(r"(?m)^NCCL_SOCKET_IFNAME=(.*)", read(os.path.expanduser(file))):
            preset.setdefault("NCCL_SOCKET_IFNAME", found[1])
    return preset


class Needs(TypedDict):
    """`python` is None if the job does not use it. `script` and `program` are None if they come with the sync."""

    python: str | None
    modules: list[str]
    workdir: str | None
    script: str | None
    program: str | None
    open_mpi: bool
    torch: bool  # Whether the ranks are known to compute with it.
    overruled: list[str]  # The keys of accelerate's default file.


def check(run_id: str, plan: NodePlan, needs: Needs) -> list[str]:
    """Gives warnings. A job with a container must be installed first."""
    require_workdir(needs["workdir"])
    warnings = _check_upload(plan)
    if plan["container"]:
        return warnings + _check_in_container(RunFolder.of(run_id), plan["container"], plan, needs)
    env = job_environment(plan)
    return warnings + _check_programs(plan, needs, env) + _check_torch(plan, needs, env)


def unread_deepspeed_files(workdir: str | None, given: list[str]) -> list[str]:
    folders = dict.fromkeys(filter(None, [str(Path.home()), workdir]))
    return [warning for folder in folders for warning in deepspeed.env_file_warnings(folder, given)]


def _check_upload(plan: NodePlan) -> list[str]:
    program = os.path.expanduser(plan["checkpoint_upload"][0][0]) if plan["checkpoint_upload"] else ""
    is_synced = program.endswith(".py") or ("/" in program and not os.path.isabs(program))
    if not program or is_synced or shutil.which(program, path=upload_environment(plan).get("PATH")):
        return []
    problem = f"the program {program}, which is to upload the checkpoints, is missing or not executable"
    if not plan["before"]:
        raise Refusal(problem, "Install it on the node, outside any container, or give its path in the job.")
    return [f"{problem}. None will be uploaded unless the job's steps see to that."]


def require_workdir(workdir: str | None) -> None:
    if workdir and not os.path.isdir(workdir):
        raise Refusal(f"the workdir {workdir} does not exist", "Create it, or use 'sync' to send your code.")


def _check_in_container(folder: RunFolder, container: ContainerPlan, plan: NodePlan, needs: Needs) -> list[str]:
    containers.prepare(container)
    command = daemon.role_argv_in_container(folder, "preflight", plan["python"])
    argv, given = containers.run_argv(container, str(folder.path), command), json.dumps([plan, needs])
    fix = "Check the job's 'container'."
    try:
        done = subprocess.run(
            argv, input=given, capture_output=True, errors="replace", timeout=_CONTAINER_SECONDS, cwd="/"
        )
    except subprocess.TimeoutExpired:
        raise Refusal(f"the container did not start within {_CONTAINER_SECONDS} s", fix) from None
    if _RESULT not in done.stdout:
        output = [line for line in (done.stdout + done.stderr).splitlines() if line and not _TRAILER.search(line)]
        if output and "setting rlimit" in output[-1]:
            fix = "The engine cannot give that limit on this node. Lower the container's 'memlock' or 'stack'."
        raise Refusal(f"the container does not start: {output[-1][:600] if output else done.returncode}", fix)
    result = json.loads(done.stdout.rpartition(_RESULT)[2].partition("\n")[0])
    if "problem" in result:
        raise Refusal(f"in the container, {result['problem']}", result["fix"])
    return list(result["warnings"])


def main(path: Path) -> None:
    """Inside the container."""
    plan, needs = json.load(sys.stdin)
    fix: str | None = "Check the job's image, and its 'mounts'."
    try:
        env = job_environment(plan)
        warnings = _check_programs(plan, needs, env)
        fix = None
        result = json.dumps({"warnings": warnings + _check_torch(plan, needs, env)})
    except Refusal as refusal:
        result = json.dumps({"problem": refusal.problem, "fix": fix or refusal.fix})
    print(_RESULT + result)


def _check_programs(plan: NodePlan, needs: Needs, env: dict[str, str]) -> list[str]:
    missing = missing_requirements(plan, needs, env)
    if missing and not plan["before"]:
        raise missing[0]
    return [f"{each.problem}. The run will fail unless its steps see to that." for each in missing]


def _check_torch(plan: NodePlan, needs: Needs, env: dict[str, str]) -> list[str]:
    """It takes as long as importing torch, which a run on CPUs is spared."""
    python = env.get(ACCELERATOR) and shutil.which(plan["python"], path=env.get("PATH"))
    if not python or not (refusal := torch_check.refusal_of(python, env)):
        return []
    if needs["torch"] or (needs["script"] and torch_check.computes_with_torch(needs["script"])):
        raise refusal
    return [f"{refusal.problem}. A program that computes with it will run on CPUs, or fail."]


def missing_requirements(plan: NodePlan, needs: Needs, env: dict[str, str]) -> list[Refusal]:
    """What a step could yet make. What none could is raised."""
    missing = _check_python(needs["python"], needs["modules"], env, plan) if needs["python"] else []
    if needs["open_mpi"]:
        _check_open_mpi(env)
    if needs["overruled"]:
        accelerate.check_default_config(needs["overruled"], env)
    if needs["script"] and not os.path.isfile(needs["script"]):
        fix = "Put it there, or use 'sync' to send your code."
        missing.append(Refusal(f"the script {needs['script']} does not exist", fix))
    if needs["program"] and not shutil.which(needs["program"], path=env.get("PATH")):
        fix = "Install it there, or give its path in the job's 'command': ./NAME for a file of your own code."
        missing.append(Refusal(f"the program {needs['program']} is missing or not executable", fix))
    return missing


def _check_python(python: str, modules: list[str], env: dict[str, str], plan: NodePlan) -> list[Refusal]:
    fix = "Run 'clusterctl bootstrap', or name another interpreter with 'python:' in the job."
    if plan["activation"]:
        fix = "Install it in the job's environment, or name another with 'venv:' or 'conda:'."
    if not (found := shutil.which(python, path=env.get("PATH"))):
        raise Refusal(f"the Python {python} does not exist", fix)
    if not modules:
        return []
    result = run_within([found, "-c", _FIND_MODULES, *modules], _ANSWER_SECONDS, env)
    if result.status != 0:
        raise Refusal(f"the Python {found} does not work: {result.err.strip()[-300:]}", fix)
    absent = [module for module in modules if module in result.out.split()]
    return [Refusal(f"the Python {found} has no {' or '.join(absent)}", fix)] if absent else []


def _check_open_mpi(env: dict[str, str]) -> None:
    fix = "Run 'clusterctl bootstrap', or put your own Open MPI first with 'prepend: {PATH: FOLDER}' in the job."
    if not (mpirun := shutil.which("mpirun", path=env.get("PATH"))):
        raise Refusal("there is no mpirun on the job's PATH", fix)
    output = run_within([mpirun, "--version"], _ANSWER_SECONDS, env)
    if not re.search("Open MPI|OpenRTE", output.out):
        first_line = (output.out + output.err).strip().partition("\n")[0]
        raise Refusal(f"{mpirun} is not a working Open MPI: {first_line}", fix)
