"""torchrun on each node. Its rendezvous is static, the only kind that honours node ranks and needs no DNS."""

from __future__ import annotations

from clusterctl.node.run.model.plan import MASTER_PORT, RANK_SHIM, Argument, ProcessSpec
from clusterctl.node.run.planning.launchers.launch_context import LaunchContext, Launcher


def _starts(context: LaunchContext) -> list[ProcessSpec]:
    argv: list[Argument] = [
        context.python,
        "-m",
        "torch.distributed.run",
        f"--nnodes={len(context.workers)}",
        f"--node-rank={context.node_rank}",
        f"--nproc-per-node={len(context.ranks)}",
        f"--rdzv-id={context.run_id}",
        f"--master-addr={context.master_for_torchrun}",
        # Otherwise the workers are told the first node's hostname, which its peers may not be able to resolve.
        *([f"--local-addr={context.master_address}"] if context.node_rank == 0 else []),
        "--master-port",
        MASTER_PORT,
        "--max-restarts=0",
        *context.launcher_args,
        "--no-python",
        RANK_SHIM,
    ]
    return [{"rank": None, "argv": argv, "env": {}}]


LAUNCHER = Launcher(
    _starts,
    modules=("torch",),
    planned_options=(
        "nnodes", "node_rank", "nproc_per_node", "master_addr", "master_port", "standalone", "rdzv_backend",
        "rdzv_endpoint", "max_restarts", "m", "module",
    ),
)  # fmt: skip
