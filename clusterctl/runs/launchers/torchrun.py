"""torchrun on each node. Its rendezvous is static, the only kind that honours node ranks and needs no DNS."""

from clusterctl.node.run.record import MASTER_PORT, RANK_SHIM, Start, Word
from clusterctl.runs.launchers.seat import Seat

NEEDS: tuple[str, ...] = ("torch",)


def starts(seat: Seat) -> list[Start]:
    # torchrun joins the address to the port with a colon, so an IPv6 one needs brackets.
    master = f"[{seat.master_address}]" if ":" in seat.master_address else seat.master_address
    argv: list[Word] = [
        seat.python,
        "-m",
        "torch.distributed.run",
        f"--nnodes={len(seat.procs_by_node)}",
        f"--node-rank={seat.node_rank}",
        f"--nproc-per-node={len(seat.ranks)}",
        f"--rdzv-id={seat.run_id}",
        f"--master-addr={master}",
        # Otherwise the workers are told the first node's hostname, which its peers may not be able to resolve.
        *([f"--local-addr={seat.master_address}"] if seat.node_rank == 0 else []),
        "--master-port",
        MASTER_PORT,
        "--max-restarts=0",
        "--no-python",
        RANK_SHIM,
    ]
    return [{"rank": None, "argv": argv, "env": {}}]
