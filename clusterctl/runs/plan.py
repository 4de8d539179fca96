"""From job, inventory and what the nodes said, to what each node will run. Nothing here does I/O."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clusterctl import nodeset
from clusterctl.errors import BadInput, Place
from clusterctl.inventory.model import Inventory, Node
from clusterctl.node.run.preflight import Needs, Survey
from clusterctl.node.run.record import ATTEMPT, FORMAT, NodePlan, Spec, Word
from clusterctl.runs.job import Job, is_relative_file
from clusterctl.runs.launchers import LAUNCHERS
from clusterctl.runs.launchers.seat import Seat


@dataclass(frozen=True)
class Cast:
    workers: tuple[Node, ...]
    coordinator: Node

    @property
    def members(self) -> tuple[Node, ...]:
        return self.workers if self.coordinator in self.workers else (*self.workers, self.coordinator)


@dataclass(frozen=True)
class Situation:
    """What was learned about one node."""

    survey: Survey
    address: str
    interface: str


@dataclass(frozen=True)
class Plan:
    id: str
    job: Job
    cast: Cast
    nodes: dict[str, NodePlan]

    @property
    def world_size(self) -> int:
        return sum(len(node["ranks"]) for node in self.nodes.values())

    def as_json(self) -> dict[str, Any]:
        return {
            "job": self.job.name,
            "launcher": self.job.launcher,
            "world_size": self.world_size,
            "nodes": [worker.name for worker in self.cast.workers],
            "coordinator": self.cast.coordinator.name,
            "sync": self.job.sync and str(self.job.sync),
            "secrets": self.job.secrets,
            "plans": self.nodes,
        }

    def spec_for(self, node: str, created: float) -> Spec:
        coordinator = self.cast.coordinator.name
        return {
            "format": FORMAT,
            "id": self.id,
            "job": self.job.name,
            "created": created,
            "launcher": self.job.launcher,
            "world_size": self.world_size,
            "workers": [worker.name for worker in self.cast.workers],
            "members": list(self.nodes),
            "coordinator": coordinator,
            "coordinator_address": self.nodes[coordinator]["address"],
            "secrets": list(self.job.secrets),
            "owns_workdir": self.job.workdir is None,
            "failure_timeout": self.job.failure_timeout,
            "stop_grace": self.job.stop_grace,
            "log_size": self.job.log_size,
            "plan": self.nodes[node],
        }


def choose_cast(job: Job, inventory: Inventory, limit: str | None) -> Cast:
    wanted = {node.name for node in inventory.select(job.nodes if isinstance(job.nodes, str) else None)}
    workers = tuple(node for node in inventory.select(limit) if node.name in wanted and node.slots != 0)
    needed = job.nodes if isinstance(job.nodes, int) else max(len(workers), 1)
    if len(workers) < needed:
        available = f"only {len(workers)} can train ({nodeset.fold(node.name for node in workers)})"
        raise BadInput(
            f"the job needs {needed} of the nodes, and {available if workers else 'none can train'}",
            "Check the job's 'nodes', --limit, and nodes with 'slots: 0'.",
            Place(str(job.path)),
        )
    head = next((node for node in inventory.nodes if node.name == inventory.head), workers[0])
    return Cast(workers[:needed], head)


def make_plan(run_id: str, job: Job, cast: Cast, situations: Mapping[str, Situation]) -> Plan:
    procs = _procs_by_node(job, cast.workers, situations)
    master_address = situations[cast.workers[0].name].address
    nodes: dict[str, NodePlan] = {}
    for node_rank, node in enumerate(cast.members):
        situation = situations[node.name]
        survey = situation.survey
        command = [survey["python"], *job.command] if job.command[0].endswith(".py") else list(job.command)
        seat = Seat(run_id, node_rank, procs, master_address, survey["python"], command)
        is_worker = node.name in procs
        nodes[node.name] = {
            "node": node.name,
            "address": situation.address,
            "ranks": list(seat.ranks) if is_worker else [],
            "workdir": survey["workdir"] or posixpath.join(survey["work_root"], run_id),
            "python": survey["python"],
            "command": command,
            "env": _environment(run_id, job, node, situation, procs.get(node.name, 0)),
            "starts": LAUNCHERS[job.launcher].starts(seat) if is_worker else [],
        }
    return Plan(run_id, job, cast, nodes)


def _procs_by_node(job: Job, workers: Sequence[Node], situations: Mapping[str, Situation]) -> dict[str, int]:
    slots = {node.name: node.slots or situations[node.name].survey["accelerators"] for node in workers}
    if too_small := [name for name, count in slots.items() if 0 < count < (job.procs_per_node or 0)]:
        raise BadInput(
            f"procs_per_node is {job.procs_per_node}, more than the slots of {nodeset.fold(too_small)}",
            "Lower it, or raise 'slots' in the inventory.",
            Place(str(job.path)),
        )
    return {name: job.procs_per_node or count or 1 for name, count in slots.items()}


def _environment(run_id: str, job: Job, node: Node, situation: Situation, procs: int) -> dict[str, Word]:
    survey = situation.survey
    defaults = {
        "PATH": _path_with(survey["python"], survey["path"]),
        "PYTHONUNBUFFERED": "1",
        # Left alone, Gloo advertises whatever the hostname resolves to, which is often 127.0.1.1.
        "GLOO_SOCKET_IFNAME": situation.interface,
        "NCCL_SOCKET_IFNAME": f"={situation.interface}",  # Without '=', eth1 would also match eth10.
        **({"OMP_NUM_THREADS": "1"} if procs > 1 else {}),
    }
    chosen_by_user = {*survey["preset"], *job.secrets}
    return {
        **{name: value for name, value in defaults.items() if name not in chosen_by_user},
        **{name: value for name, value in job.env.items() if name not in job.secrets},
        "CLUSTERCTL_RUN": run_id,
        "CLUSTERCTL_NODE": node.name,
        "CLUSTERCTL_ATTEMPT": ATTEMPT,
    }


def _path_with(python: str, path: str) -> str:
    """The tools beside the interpreter, such as ninja, are found as in an activated environment."""
    folder = posixpath.dirname(python)
    return path if not folder or folder in path.split(":") else f"{folder}:{path}"


def needs_of(plan: Plan, name: str) -> Needs:
    job, node = plan.job, plan.nodes[name]
    program = job.command[0]
    is_script = program.endswith(".py")
    comes_with_the_code = is_relative_file(program) and job.workdir is None
    path = posixpath.join(node["workdir"], program) if is_relative_file(program) else program
    modules = list(LAUNCHERS[job.launcher].NEEDS)
    return {
        "python": node["python"] if is_script or modules or job.python else None,
        "modules": modules,
        "workdir": node["workdir"] if job.workdir else None,
        "script": path if is_script and not comes_with_the_code else None,
        "program": path if not is_script and not comes_with_the_code else None,
        "env": {name: value for name, value in node["env"].items() if isinstance(value, str)},
    }
