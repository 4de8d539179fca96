"""`llamafactory-cli` on each node. It starts a torchrun of its own, which is given the shim as its Python."""

from __future__ import annotations

from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.plan import MASTER_PORT, Argument, ProcessSpec
from clusterctl.node.run.planning.launchers.launch_context import LaunchContext, Launcher

_SHIM = "clusterctl-rank"


def _starts(context: LaunchContext) -> list[ProcessSpec]:
    words = context.command[1:] if context.command[0] in ("llamafactory-cli", "lmf") else context.command
    if words[:1] != ["train"]:
        raise Refusal("LLaMA-Factory spreads only 'train' over nodes", "Write: command: [train, SETTINGS.yaml]")
    for word in words:
        if word.split() != [word]:
            problem = f"LLaMA-Factory would split or drop the argument '{word}', which has a space or is empty"
            raise Refusal(problem, "Put that setting in its YAML file.")
    env: dict[str, Argument] = {
        "FORCE_TORCHRUN": "1",  # Without it, a node with one device trains alone.
        "NNODES": str(len(context.workers)),
        "NODE_RANK": str(context.node_rank),
        "RANK": str(context.node_rank),  # What releases before 0.9.1 read.
        "NPROC_PER_NODE": str(len(context.ranks)),
        "MASTER_ADDR": context.master_for_torchrun,
        "MASTER_PORT": MASTER_PORT,
        "PYTHON_EXEC": _SHIM,
        **context.inner_torchrun_env,
    }
    return [{"rank": None, "argv": [context.python, "-m", "llamafactory.cli", *words], "env": env}]


LAUNCHER = Launcher(
    _starts,
    modules=("torch", "llamafactory"),
    needs_even_nodes=True,
    owns_command=True,
    tools=lambda context: {_SHIM: "shim"},
)
