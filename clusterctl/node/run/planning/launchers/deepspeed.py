"""DeepSpeed's per-node launcher: the program that the `deepspeed` command itself starts through pdsh."""

from __future__ import annotations

import base64
import json

from clusterctl.node.run.planning.launchers.launch_context import Launcher, Seat
from clusterctl.node.run.record.folder import MASTER_PORT, RANK_SHIM, Start, Word


def _starts(seat: Seat) -> list[Start]:
    slots = {worker.name: list(range(worker.procs)) for worker in seat.workers}
    argv: list[Word] = [
        seat.python,
        "-m",
        "deepspeed.launcher.launch",
        f"--world_info={base64.urlsafe_b64encode(json.dumps(slots).encode()).decode()}",
        f"--node_rank={seat.node_rank}",
        f"--master_addr={seat.master_address}",
        "--master_port",
        MASTER_PORT,
        *seat.launcher_args,
        "--no_python",
        "--no_local_rank",
        RANK_SHIM,
    ]
    return [{"rank": None, "argv": argv, "env": {}}]


LAUNCHER = Launcher(
    _starts,
    modules=("torch", "deepspeed"),
    planned_options=("world_info", "node_rank", "master_addr", "master_port", "module"),
)
