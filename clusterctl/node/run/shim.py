"""Stands between a launcher and each rank.

Launchers mix their ranks' output, rewrite arguments, and kill the siblings of a failed rank at once. So a launcher
is given this to run instead of the user's command. It gives the rank a pipe of its own to the supervisor, reports
how the rank ended, and keeps a failure from the launcher, since ending the gang is the supervisor's job.
"""

from __future__ import annotations

import array
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

from clusterctl.node.network import short_socket_path
from clusterctl.node.refusal import describe_os_error
from clusterctl.node.run.record import RunFolder

CANNOT_START = 127


def start_process(argv: list[str], env: dict[str, str], workdir: str, output: int) -> subprocess.Popen[bytes] | None:
    """Closes `output`. If the process cannot be started, the reason is written there."""
    try:
        return subprocess.Popen(
            argv,
            env=env,
            cwd=workdir,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    except OSError as error:
        os.write(output, os.fsencode(f"cannot start {describe_os_error(error)}\n"))
        return None
    finally:
        os.close(output)


def main(path: Path) -> int:
    folder = RunFolder(path)
    plan = folder.spec()["plan"]
    # DeepSpeed overwrites CUDA_VISIBLE_DEVICES, but what the job sets must arrive as written.
    env = {**os.environ, **{name: value for name, value in plan["env"].items() if isinstance(value, str)}}
    # A handler, not SIG_IGN, which the rank would inherit.
    signal.signal(signal.SIGTERM, lambda *_: None)
    with socket.socket(socket.AF_UNIX) as supervisor:
        with short_socket_path(folder.rank_socket) as address:
            supervisor.connect(address)
        read_end, write_end = os.pipe()
        hello = json.dumps({"rank": int(os.environ["RANK"]), "shim": os.getpid()}).encode() + b"\n"
        supervisor.sendmsg([hello], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [read_end]))])
        os.close(read_end)
        rank = start_process(plan["command"], env, plan["workdir"], write_end)
        if rank:
            supervisor.sendall(b'{"started": true}\n')
        code = rank.wait() if rank else CANNOT_START
        supervisor.sendall(json.dumps({"exit": code}).encode() + b"\n")
        # The supervisor hangs up to let us go, which it does only after a success.
        supervisor.recv(1)
    return 1 if code else 0
