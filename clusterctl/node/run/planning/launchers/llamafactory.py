"""`llamafactory-cli` on each node. It starts a torchrun of its own, which is given the shim as its Python."""

from __future__ import annotations

from clusterctl.node.refusal import Refusal
from clusterctl.node.run.planning.launchers.launch_context import Launcher, Seat
from clusterctl.node.run.record.folder import MASTER_PORT, Start, Word

_SHIM = "clusterctl-rank"


def _starts(seat: Seat) -> list[Start]:
    words = seat.command[1:] if seat.command[0] in ("llamafactory-cli", "lmf") else seat.command
    if words[:1] != ["train"]:
        raise Refusal("LLaMA-Factory spreads only 'train' over nodes", "Write: command: [train, SETTINGS.yaml]")
    for word in words:
        if word.split() != [word]:
            fix = "Put that setting in its YAML file."
            raise Refusal(
                f"LLaMA-Factory would split or drop the argument '{word}', which has a space or is empty", fix
            )
    env: dict[str, Word] = {
        "FORCE_TORCHRUN": "1",  # Without it, a node with one device trains alone.
        "NNODES": str(len(seat.workers)),
        "NODE_RANK": str(seat.node_rank),
        "RANK": str(seat.node_rank),  # What releases before 0.9.1 read.
        "NPROC_PER_NODE": str(len(seat.ranks)),
        "MASTER_ADDR": seat.master_for_torchrun,
        "MASTER_PORT": MASTER_PORT,
        "PYTHON_EXEC": _SHIM,
        **seat.inner_torchrun_env,
    }
    return [{"rank": None, "argv": [seat.python, "-m", "llamafactory.cli", *words], "env": env}]


LAUNCHER = Launcher(
    _starts,
    modules=("torch", "llamafactory"),
    needs_even_nodes=True,
    owns_command=True,
    tools=lambda seat: {_SHIM: "shim"},
)
