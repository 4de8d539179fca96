"""One process a rank, with torchrun's variables and without its start-up time."""

from __future__ import annotations

from clusterctl.node.run.planning.launchers.launch_context import Launcher, Seat
from clusterctl.node.run.record.folder import MASTER_PORT, Start, Word


def _starts(seat: Seat) -> list[Start]:
    shared: dict[str, Word] = {
        "WORLD_SIZE": str(seat.world_size),
        "LOCAL_WORLD_SIZE": str(len(seat.ranks)),
        "GROUP_RANK": str(seat.node_rank),
        "GROUP_WORLD_SIZE": str(len(seat.workers)),
        "ROLE_NAME": "default",
        "ROLE_WORLD_SIZE": str(seat.world_size),
        "MASTER_ADDR": seat.master_address,
        "MASTER_PORT": MASTER_PORT,
        "TORCHELASTIC_RUN_ID": seat.run_id,
    }
    return [
        {
            "rank": rank,
            "argv": list(seat.command),
            "env": {"RANK": str(rank), "LOCAL_RANK": str(local_rank), "ROLE_RANK": str(rank), **shared},
        }
        for local_rank, rank in enumerate(seat.ranks)
    ]


LAUNCHER = Launcher(_starts)
