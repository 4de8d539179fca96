"""From a node's recipe and an attempt's line-up, to what that node runs. Nothing here does I/O.

The controller does this for the first attempt, and each supervisor for the later ones.
"""

from __future__ import annotations

from typing import Mapping, Sequence, TypedDict

from clusterctl.node.accelerators import DEVICE_VARIABLES
from clusterctl.node.run.planning.launchers import LAUNCHERS
from clusterctl.node.run.planning.launchers.launch_context import Seat, Worker
from clusterctl.node.run.record.folder import ATTEMPT, Member, NodePlan, Program, Recipe, Step, Word
from clusterctl.node.run.slots.assignment import container_of, variables_of


class Layout(TypedDict):
    """The variables of a job that can change from one attempt to the next."""

    world_size: int
    nnodes: int
    node_rank: int
    master_addr: str


def layout_of(node: str, lineup: Sequence[str], troupe: Mapping[str, Member]) -> Layout:
    return {
        "world_size": sum(troupe[name]["procs"] for name in lineup),
        "nnodes": len(lineup),
        "node_rank": lineup.index(node),
        "master_addr": troupe[lineup[0]]["address"],
    }


def program_for(recipe: Recipe, layout: Layout) -> Program | None:
    fitting = (each for each in recipe["programs"] if each["assumes"].items() <= layout.items())
    return next(fitting, None)


def idle_plan(node: str, address: str, workdir: str) -> NodePlan:
    """For a node with no ranks: a spare, a head, or a former worker that holds checkpoints."""
    return {
        "node": node, "address": address, "ranks": [], "workdir": workdir, "python": "", "command": [], "env": {},
        "defaults": [], "prepend": {}, "activation": None, "container": None, "files": {}, "tools": {}, "before": [],
        "starts": [], "opaque": False, "after": [], "outputs": [],
    }  # fmt: skip


def seated_plan(recipe: Recipe, lineup: Sequence[str], troupe: Mapping[str, Member]) -> NodePlan:
    node, python, launcher = recipe["node"], recipe["python"], LAUNCHERS[recipe["launcher"]]
    layout = layout_of(node, lineup, troupe)
    program = program_for(recipe, layout)
    assert program, "the controller has worked out every layout that the coordinator may choose"

    def runnable(words: list[str]) -> list[str]:
        return [python, *words] if words and words[0].endswith(".py") else words

    def is_ours(where: str) -> bool:
        return where != "first" or layout["node_rank"] == 0

    def steps(written: list[Step]) -> list[Step]:
        return [{**step, "command": runnable(step["command"]) if is_ours(step["where"]) else []} for step in written]

    seat = Seat(
        recipe["run_id"],
        layout["node_rank"],
        [Worker(name, **troupe[name]) for name in lineup],
        recipe["accelerator"],
        python,
        runnable(program["command"]),
        program["launcher_args"],
        recipe["slurm_variables"],
    )
    launcher.check_arguments(recipe["launcher"], seat)
    chosen = {**launcher.env(seat), **recipe["network_env"], **variables_of(recipe), **program["env"]}
    env: dict[str, Word] = {
        name: value for name, value in {**recipe["default_env"], **chosen}.items() if name not in recipe["secrets"]
    }
    # A set-up script may choose among the devices of the lease.
    leased = [name for name in DEVICE_VARIABLES if name in env and name not in program["env"]]
    is_activated = recipe["venv"] or recipe["conda"] or program["source"]
    return {
        "node": node,
        "address": troupe[node]["address"],
        "ranks": list(seat.ranks),
        "workdir": recipe["workdir"],
        "python": python,
        "command": seat.command,
        "env": {**env, "CLUSTERCTL_RUN": recipe["run_id"], "CLUSTERCTL_NODE": node, "CLUSTERCTL_ATTEMPT": ATTEMPT},
        "defaults": [*(name for name in recipe["default_env"] if name not in chosen), *leased],
        "prepend": program["prepend"],
        "activation": {"venv": recipe["venv"], "conda": recipe["conda"], "source": program["source"]}
        if is_activated
        else None,
        "container": container_of(recipe),
        "files": program["files"],
        "tools": launcher.tools(seat),
        "before": steps(program["before"]),
        "starts": launcher.starts(seat),
        "opaque": launcher.is_opaque,
        "after": steps(program["after"]),
        "outputs": program["outputs"] if is_ours(program["outputs_where"]) else [],
    }
