"""From a node's template and an attempt's workers, to what that node runs. Nothing here does I/O.

The controller does this for the first attempt, and each supervisor for the later ones.
"""

from __future__ import annotations

from typing import Mapping, Sequence, TypedDict, cast

from clusterctl.node.accelerators import DEVICE_VARIABLES
from clusterctl.node.run.model.plan import ATTEMPT, Activation, Argument, NodePlan, NodeTemplate, Step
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


def layout_of(node: str, workers: Sequence[str], compute_nodes: Mapping[str, Member]) -> Layout:
    return {
        "world_size": sum(compute_nodes[name]["procs"] for name in workers),
        "nnodes": len(workers),
        "node_rank": workers.index(node),
        "master_addr": compute_nodes[workers[0]]["address"],
    }


def idle_plan(node: str, address: str, workdir: str) -> NodePlan:
    """For a node with no ranks: a spare, a head, or a former worker that holds checkpoints."""
    return {
        "node": node, "address": address, "ranks": [], "workdir": workdir, "python": "", "command": [], "env": {},
        "defaults": [], "prepend": {}, "activation": None, "container": None, "files": {}, "tools": {}, "before": [],
        "starts": [], "opaque": False, "after": [], "outputs": [], "checkpoint_upload": [],
    }  # fmt: skip


def worker_plan(template: NodeTemplate, workers: Sequence[str], compute_nodes: Mapping[str, Member]) -> NodePlan:
    node, python, launcher = template["node"], template["python"], LAUNCHERS[template["launcher"]]
    layout = layout_of(node, workers, compute_nodes)
    program = next((each for each in template["programs"] if each["assumes"].items() <= layout.items()), None)
    assert program, "the controller has worked out every layout that the coordinator may choose"

    def runnable(words: list[str]) -> list[str]:
        return [python, *words] if words and words[0].endswith(".py") else words

    def is_ours(where: str) -> bool:
        return where != "first" or layout["node_rank"] == 0

    def steps(written: list[Step]) -> list[Step]:
        return [{**step, "command": runnable(step["command"]) if is_ours(step["where"]) else []} for step in written]

    context = LaunchContext(
        template["run_id"],
        layout["node_rank"],
        [Worker(name, **compute_nodes[name]) for name in workers],
        template["accelerator"],
        python,
        runnable(program["command"]),
        program["launcher_args"],
        template["slurm_variables"],
    )
    launcher.check_arguments(template["launcher"], context)
    chosen = {**launcher.env(context), **template["network_env"], **variables_of(template), **program["env"]}
    env: dict[str, Argument] = {
        name: value for name, value in {**template["default_env"], **chosen}.items() if name not in template["secrets"]
    }
    # A set-up script may choose among the devices of the lease.
    leased = [name for name in DEVICE_VARIABLES if name in env and name not in program["env"]]
    activation: Activation = {"venv": template["venv"], "conda": template["conda"], "source": program["source"]}
    return {
        "node": node,
        "address": compute_nodes[node]["address"],
        "ranks": list(context.ranks),
        "workdir": template["workdir"],
        "python": python,
        "command": context.command,
        "env": {**env, "CLUSTERCTL_RUN": template["run_id"], "CLUSTERCTL_NODE": node, "CLUSTERCTL_ATTEMPT": ATTEMPT},
        "defaults": [*(name for name in template["default_env"] if name not in chosen), *leased],
        "prepend": program["prepend"],
        "activation": activation if any(activation.values()) else None,
        "container": container_of(template),
        "files": program["files"],
        "tools": launcher.tools(context),
        "before": steps(program["before"]),
        "starts": launcher.starts(context),
        "opaque": launcher.is_opaque,
        "after": steps(program["after"]),
        "outputs": program["outputs"] if is_ours(program["outputs_where"]) else [],
        "checkpoint_upload": program["checkpoint_upload"],
    }


def with_workers(spec: Spec, workers: list[str]) -> Spec:
    """One node's spec, for an attempt on these workers."""
    old, template, compute_nodes = spec["plan"], spec["node_template"], spec["compute_nodes"]
    if template and old["node"] in workers:
        plan = worker_plan(template, workers, compute_nodes)
    else:
        plan = idle_plan(old["node"], old["address"], old["workdir"])
    layout = layout_of(workers[0], workers, compute_nodes)
    changes = {"workers": workers, "world_size": layout["world_size"], "master_address": layout["master_addr"]}
    return cast(Spec, {**spec, **changes, "plan": plan})
