"""Checking that a job's program, its Python and its modules are there, before any rank starts."""

import os
import posixpath
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path

from clusterctl import nodeset
from clusterctl.errors import ClusterctlError
from clusterctl.fleet import Fleet
from clusterctl.inventory.model import Node
from clusterctl.node.run.control import preflight
from clusterctl.node.run.control.torch_check import computes_with_torch
from clusterctl.node.run.model.plan import NodePlan
from clusterctl.node.run.planning.launchers import LAUNCHERS, accelerate, deepspeed
from clusterctl.node.system_files import names_in
from clusterctl.runs.job.model import Job, is_relative_file
from clusterctl.runs.planning.plan import Plan
from clusterctl.session.remote import Session
from clusterctl.transfer.snapshot import Snapshot


def needs_the_workdir(plan: Plan) -> bool:
    """Whether the nodes can be checked only once the run is installed on them."""
    return bool(plan.job.container) or any(each["activation"] or each["prepend"] for each in plan.nodes.values())


async def check_nodes(fleet: Fleet, plan: Plan, say: Callable[[str], None]) -> None:
    async def check(session: Session) -> list[str]:
        node = plan.plan_as_worker(session.node.name)
        return await session.call(preflight.check, plan.id, node, needs_of(plan, node))

    checks = await fleet.each(plan.allocation.compute_nodes, check)
    missing = checks.require_all()
    for problem in dict.fromkeys(problem for each in missing.values() for problem in each):
        nodes = nodeset.fold(name for name, each in missing.items() if problem in each)
        say(f"warning: {nodes}: {problem}")


async def warn_of_unread_files(fleet: Fleet, plan: Plan, first: Node, say: Callable[[str], None]) -> None:
    """`first` is the node on which the user would have run the launcher's own command."""
    job, template = plan.job, plan.node_templates[plan.workers[0]]
    if job.launcher != "deepspeed":
        return
    given, workdir = [*template["programs"][0]["env"], *job.secrets], template["workdir"] if job.workdir else None
    here = deepspeed.env_file_warnings(str(job.sync), given) if job.sync else []
    there = (await fleet.call([first], preflight.unread_deepspeed_files, workdir, given)).require_all()[first.name]
    for warning in (*here, *(f"{first.name}: {each}" for each in there)):
        say(f"warning: {warning}")


def program_of(job: Job, node: NodePlan) -> str:
    """As it is written in the job."""
    command = node["command"]
    is_under_python = command[0] == node["python"] and command[1:] and command[1].endswith(".py")
    return "" if LAUNCHERS[job.launcher].owns_command else command[1] if is_under_python else command[0]


def needs_of(plan: Plan, node: NodePlan, is_installed: bool = False) -> preflight.Needs:
    """Once the run is installed, what the launch brings must be there too."""
    job, template = plan.job, plan.node_templates[node["node"]]
    program = program_of(job, node)
    is_script = program.endswith(".py")
    path = posixpath.join(node["workdir"], program) if is_relative_file(program) else program
    is_brought = program in node["files"] or (is_relative_file(program) and job.workdir is None)
    has_devices, launcher_args = template["accelerator"] != "cpu", template["programs"][0]["launcher_args"]
    modules = list(LAUNCHERS[job.launcher].modules)
    synced = job.sync / program if job.sync and is_script and is_brought else None
    is_brought = is_brought and (not is_installed or program in node["files"])
    return {
        "python": node["python"] if is_script or modules or job.python else None,
        "modules": modules,
        "workdir": node["workdir"] if job.workdir else None,
        "script": path if is_script and not is_brought else None,
        "program": path if program and not is_script and not is_brought else None,
        "open_mpi": job.launcher == "mpirun",
        "torch": "torch" in modules or bool(has_devices and synced and computes_with_torch(str(synced))),
        "overruled": accelerate.overruled(launcher_args) if job.launcher == "accelerate" else [],
    }


def require_program_in(snapshot: Snapshot, plan: Plan) -> None:
    job, first = plan.job, plan.allocation.workers[0].name
    program = program_of(job, plan.nodes[first])
    path = posixpath.normpath(program)
    if (
        job.workdir
        or not is_relative_file(program)
        or plan.nodes[first]["before"]
        or path in plan.nodes[first]["files"]
    ):
        return
    entries = {entry["path"]: entry for entry in snapshot.entries}
    links = [entry["link"] for name, entry in entries.items() if "link" in entry and f"{path}/".startswith(f"{name}/")]
    if any(map(posixpath.isabs, links)):
        return  # Only the nodes know what is there.
    if links and job.sync:
        path = os.path.relpath(os.path.realpath(job.sync / path), job.sync)
    if path in entries and (program.endswith(".py") or entries[path]["mode"] & 0o100):
        return
    problem = f"{program} would be missing from the working directory"
    if path in entries:
        problem, fix = f"{program} is not executable", f"Run: chmod +x {program}"
    elif near := _near_name((job.sync or job.path.parent) / path):
        fix = f"Did you mean '{posixpath.join(posixpath.dirname(program), near)}'?"
    elif job.sync is None:
        fix = "Check its name. To send your code, add 'sync: FOLDER' to the job."
    elif not path.startswith("../") and (job.sync / path).exists():
        fix = f"It is in {job.sync}, but ignored. Add '!{path}' to .clusterctlignore there."
    else:
        fix = f"It is not in the synced folder, {job.sync}. Check the job's 'command' and 'sync'."
    raise ClusterctlError(problem, fix, nodeset.fold(node.name for node in plan.allocation.workers))


def _near_name(missing: Path) -> str | None:
    if os.path.lexists(missing):
        return None
    names = [name for name in names_in(str(missing.parent)) if name.endswith(missing.suffix)]
    return next(iter(get_close_matches(missing.name, names, n=1, cutoff=0.8)), None)
