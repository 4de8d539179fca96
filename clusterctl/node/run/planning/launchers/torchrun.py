"""torchrun on each node. Its rendezvous is static, the only kind that honours node ranks and needs no DNS."""

from __future__ import annotations

from clusterctl.node.run.planning.launchers.launch_context import Launcher, Seat
from clusterctl.node.run.record.folder import MASTER_PORT, RANK_SHIM, Start, Word


def _starts(seat: Seat) -> list[Start]:
    argv: list[Word] = [
        seat.python,
        "-m",
        "torch.distributed.run",
        f"--nnodes={len(seat.workers)}",
        f"--node-rank={seat.node_rank}",
        f"--nproc-per-node={len(seat.ranks)}",
        f"--rdzv-id={seat.run_id}",
        f"--master-addr={seat.master_for_torchrun}",
        # Otherwise the workers are told the first node's hostname, which its peers may not be able to resolve.
        *([f"--local-addr={seat.master_address}"] if seat.node_rank == 0 else []),
        "--master-port",
        MASTER_PORT,
        "--max-restarts=0",
        *seat.launcher_args,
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
