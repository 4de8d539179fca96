"""Stands between a launcher and each rank.

Launchers mix their ranks' output, rewrite arguments, and kill the siblings of a failed rank at once. So a launcher
is given this to run instead of the user's command. It gives the rank a pipe of its own to the supervisor, reports
how the rank ended, and keeps a failure from the launcher, since ending the worker group is the supervisor's job.
"""

from __future__ import annotations

import os
import re
import signal
import sys
from pathlib import Path

from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc.local_server import LocalConnection
from clusterctl.node.run.slots import visible_devices
from clusterctl.node.run.workers.environment import fixed_variables, workdir_of
from clusterctl.node.run.workers.parent_death import killing_on_hangup
from clusterctl.node.run.workers.process_start import CANNOT_START, start_process
from clusterctl.node.system_files import read

_FROM_MPI = {
    "RANK": "OMPI_COMM_WORLD_RANK",
    "WORLD_SIZE": "OMPI_COMM_WORLD_SIZE",
    "LOCAL_RANK": "OMPI_COMM_WORLD_LOCAL_RANK",
    "LOCAL_WORLD_SIZE": "OMPI_COMM_WORLD_LOCAL_SIZE",
}


def _rank_environment(env: dict[str, str], launcher: str, first_rank: int) -> dict[str, str]:
    # torchrun only ever narrows the devices that it was given, and only when it is asked to.
    if launcher not in ("torchrun", "colossalai"):
        env = visible_devices.restored(env, first_rank)
    if launcher == "mpirun":
        env.update({ours: env[theirs] for ours, theirs in _FROM_MPI.items() if theirs in env})
    if launcher == "accelerate" and not env.keys() & {visible_devices.ACCELERATOR, "ACCELERATE_USE_DEEPSPEED"}:
        env.setdefault("ACCELERATE_USE_CPU", "true")  # Without it, each rank trains alone.
    return env


def _expects_local_rank(command: list[str], workdir: str) -> bool:
    """DeepSpeed passes it to every script. One that declares it and goes without takes itself for the only rank."""
    script = command[1] if command[1:] and command[1].endswith(".py") else None
    return bool(script and re.search(r"""add_argument\(\s*["']--local_rank["']""", read(os.path.join(workdir, script))))


def main(path: Path) -> int:
    folder = RunFolder(path)
    spec = folder.spec()
    plan = spec["plan"]
    env = _rank_environment({**os.environ, **fixed_variables(plan)}, spec["launcher"], plan["ranks"][0])
    command = plan["command"]
    if arguments := sys.argv[3:]:  # torchrun has taken us for its Python.
        command = [plan["python"], *arguments]
        env.pop("PYTHON_EXEC", None)
    elif spec["launcher"] == "deepspeed" and _expects_local_rank(command, workdir_of(plan)):
        command = [*command[:2], f"--local_rank={env['LOCAL_RANK']}", *command[2:]]
    # A handler, not SIG_IGN, which the rank would inherit.
    signal.signal(signal.SIGTERM, lambda *_: None)
    supervisor = LocalConnection.to_supervisor(folder)
    read_end, write_end = os.pipe()
    rank, world_size = int(env.get("RANK", 0)), int(env.get("WORLD_SIZE", 1))
    # With our parent, which is still the launcher's once we have gone.
    supervisor.send({"rank": rank, "world_size": world_size, "shim": [os.getpid(), os.getppid()]}, read_end)
    os.close(read_end)
    code = CANNOT_START
    if world_size == spec["world_size"] and rank in plan["ranks"]:
        if process := start_process(command, env, workdir_of(plan), write_end):
            supervisor.send({"started": rank})
            with killing_on_hangup(supervisor.connection.fileno(), process.pid):
                code = process.wait()
        supervisor.send({"exited": rank, "code": code, "pid": process and process.pid})
    # The supervisor hangs up to let us go, which it does only after a success.
    supervisor.receive()
    return 1 if code else 0
