"""DeepSpeed's per-node launcher: the program that the `deepspeed` command itself starts through pdsh."""

from __future__ import annotations

import base64
import json
import os
import re
from typing import Container

from clusterctl.node.run.model.plan import MASTER_PORT, RANK_SHIM, Argument, ProcessSpec
from clusterctl.node.run.planning.launchers.launch_context import LaunchContext, Launcher
from clusterctl.node.system_files import read


def _starts(context: LaunchContext) -> list[ProcessSpec]:
    slots = {worker.name: list(range(worker.procs)) for worker in context.workers}
    argv: list[Argument] = [
        context.python,
        "-m",
        "deepspeed.launcher.launch",
        f"--world_info={base64.urlsafe_b64encode(json.dumps(slots).encode()).decode()}",
        f"--node_rank={context.node_rank}",
        f"--master_addr={context.master_address}",
        "--master_port",
        MASTER_PORT,
        *context.launcher_args,
        "--no_python",
        "--no_local_rank",
        RANK_SHIM,
    ]
    return [{"rank": None, "argv": argv, "env": {}}]


def env_file_warnings(folder: str, given: Container[str]) -> list[str]:
    """Only the `deepspeed` command reads this file, and sends its values to all nodes. They may be secrets."""
    path = os.path.join(folder, ".deepspeed_env")
    names = [name for name in re.findall(r"(?m)^\s*(\w+)=", read(path)) if name not in given]
    if not names:
        return []
    return [f"{path} is not read. If the ranks need {', '.join(names)}, use the job's 'env' or 'secrets'."]


LAUNCHER = Launcher(
    _starts,
    modules=("torch", "deepspeed"),
    planned_options=("world_info", "node_rank", "master_addr", "master_port", "module"),
)
