"""One process a rank, with torchrun's variables and without its start-up time."""

from __future__ import annotations

from clusterctl.node.run.model.plan import MASTER_PORT, Argument, ProcessSpec
from clusterctl.node.run.planning.launchers.launch_context import LaunchContext, Launcher


def _starts(context: LaunchContext) -> list[ProcessSpec]:
    shared: dict[str, Argument] = {
        "WORLD_SIZE": str(context.world_size),
        "LOCAL_WORLD_SIZE": str(len(context.ranks)),
        "GROUP_RANK": str(context.node_rank),
        "GROUP_WORLD_SIZE": str(len(context.workers)),
        "ROLE_NAME": "default",
        "ROLE_WORLD_SIZE": str(context.world_size),
        "MASTER_ADDR": context.master_address,
        "MASTER_PORT": MASTER_PORT,
        "TORCHELASTIC_RUN_ID": context.run_id,
    }
    return [
        {
            "rank": rank,
            "argv": list(context.command),
            "env": {"RANK": str(rank), "LOCAL_RANK": str(local_rank), "ROLE_RANK": str(rank), **shared},
        }
        for local_rank, rank in enumerate(context.ranks)
    ]


LAUNCHER = Launcher(_starts)
