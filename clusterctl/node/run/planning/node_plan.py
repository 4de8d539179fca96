"""From a node's node template and an attempt's line-up, to what that node runs. Nothing here does I/O.

The controller does this for the first attempt, and each supervisor for the later ones.
"""

from __future__ import annotations

from typing import Mapping, Sequence, TypedDict, cast

from clusterctl.node.accelerators import DEVICE_VARIABLES
from clusterctl.node.run.model.plan import ATTEMPT, NodePlan, NodeTemplate, Program, Step, Word
from clusterctl.node.run.model.spec import Member, Spec
from clusterctl.node.run.planning.launchers import LAUNCHERS
from clusterctl.node.run.planning.launchers.launch_context import LaunchContext, Worker
from clusterctl.node.run.slots.assignment import container_of, variables_of


class Layout(TypedDict):
    """The variables of a job that can change from one attempt to the next."""

    world_size: int
    nnodes: int
    node_rank: int
    master_addr: str


def layout_of(node: str, worker_set: Sequence[str], compute_nodes: Mapping[str, Member]) -> Layout:
    return {
        "world_size": sum(compute_nodes[name]["procs"] for name in worker_set),
        "nnodes": len(worker_set),
        "node_rank": worker_set.index(node),
        "master_addr": compute_nodes[worker_set[0]]["address"],
    }


def program_for(node_template: NodeTemplate, layout: Layout) -> Program | None:
    fitting = (each for each in node_template["programs"] if each["assumes"].items() <= layout.items())
    return next(fitting, None)


def idle_plan(node: str, address: str, workdir: str) -> NodePlan:
    """For a node with no ranks: a spare, a head, or a former worker that holds checkpoints."""
    return {
        "node": node, "address": address, "ranks": [], "workdir": workdir, "python": "", "command": [], "env": {},
        "defaults": [], "prepend": {}, "activation": None, "container": None, "files": {}, "tools": {}, "before": [],
        "starts": [], "opaque": False, "after": [], "outputs": [],
    }  # fmt: skip


def seated_plan(
    node_template: NodeTemplate, worker_set: Sequence[str], compute_nodes: Mapping[str, Member]
) -> NodePlan:
    node, python, launcher = node_template["node"], node_template["python"], LAUNCHERS[node_template["launcher"]]
    layout = layout_of(node, worker_set, compute_nodes)
    program = program_for(node_template, layout)
    assert program, "the controller has worked out every layout that the coordinator may choose"

    def runnable(words: list[str]) -> list[str]:
        return [python, *words] if words and words[0].endswith(".py") else words

    def is_ours(where: str) -> bool:
        return where != "first" or layout["node_rank"] == 0

    def steps(written: list[Step]) -> list[Step]:
        return [{**step, "command": runnable(step["command"]) if is_ours(step["where"]) else []} for step in written]

    seat = LaunchContext(
        node_template["run_id"],
        layout["node_rank"],
        [Worker(name, **compute_nodes[name]) for name in worker_set],
        node_template["accelerator"],
        python,
        runnable(program["command"]),
        program["launcher_args"],
        node_template["slurm_variables"],
    )
    launcher.check_arguments(node_template["launcher"], seat)
    chosen = {**launcher.env(seat), **node_template["network_env"], **variables_of(node_template), **program["env"]}
    env: dict[str, Word] = {
        name: value
        for name, value in {**node_template["default_env"], **chosen}.items()
        if name not in node_template["secrets"]
    }
    # A set-up script may choose among the devices of the lease.
    leased = [name for name in DEVICE_VARIABLES if name in env and name not in program["env"]]
    is_activated = node_template["venv"] or node_template["conda"] or program["source"]
    return {
        "node": node,
        "address": compute_nodes[node]["address"],
        "ranks": list(seat.ranks),
        "workdir": node_template["workdir"],
        "python": python,
        "command": seat.command,
        "env": {
            **env,
            "CLUSTERCTL_RUN": node_template["run_id"],
            "CLUSTERCTL_NODE": node,
            "CLUSTERCTL_ATTEMPT": ATTEMPT,
        },
        "defaults": [*(name for name in node_template["default_env"] if name not in chosen), *leased],
        "prepend": program["prepend"],
        "activation": {"venv": node_template["venv"], "conda": node_template["conda"], "source": program["source"]}
        if is_activated
        else None,
        "container": container_of(node_template),
        "files": program["files"],
        "tools": launcher.tools(seat),
        "before": steps(program["before"]),
        "starts": launcher.starts(seat),
        "opaque": launcher.is_opaque,
        "after": steps(program["after"]),
        "outputs": program["outputs"] if is_ours(program["outputs_where"]) else [],
    }


def with_workers(spec: Spec, workers: list[str]) -> Spec:
    """One node's spec, for an attempt on these workers."""
    old, template, compute_nodes = spec["plan"], spec["node_template"], spec["compute_nodes"]
    if template and old["node"] in workers:
        plan = seated_plan(template, workers, compute_nodes)
    else:
        plan = idle_plan(old["node"], old["address"], old["workdir"])
    layout = layout_of(workers[0], workers, compute_nodes)
    changes = {"workers": workers, "world_size": layout["world_size"], "master_address": layout["master_addr"]}
    return cast(Spec, {**spec, **changes, "plan": plan})
