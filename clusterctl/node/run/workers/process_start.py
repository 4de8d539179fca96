"""Turning a plan's starts into processes."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import Mapping

from clusterctl.node.refusal import describe_os_error
from clusterctl.node.run.model.plan import Argument, NodePlan, ProcessSpec, role_named_by
from clusterctl.node.run.record import daemon
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.slots import leases, visible_devices

CANNOT_START = 127


def resolved_start(
    start: ProcessSpec, plan: NodePlan, folder: RunFolder, environment: Mapping[str, str], runtime: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """Its argv and environment."""

    def resolve(value: Argument) -> str:
        return value if isinstance(value, str) else runtime[value["runtime"]]

    argv = []
    for value in start["argv"]:
        role = role_named_by(value)
        argv += daemon.role_argv(folder, role) if role else [resolve(value)]
    late = {name: value for name, value in plan["env"].items() if not isinstance(value, str)}
    env = {**environment, **{name: resolve(value) for name, value in {**late, **start["env"]}.items()}}
    if start["rank"] is None and start in plan["starts"] and not plan["opaque"]:
        env = visible_devices.saved(env, plan["ranks"][0])
    if plan["tools"]:
        env.update(PATH=f"{folder.tools}:{env.get('PATH', os.defpath)}", CLUSTERCTL_PYTHON=sys.executable)
    return argv, env


def start_process(argv: list[str], env: dict[str, str], workdir: str, output: int) -> subprocess.Popen[bytes] | None:
    """Closes `output`. If the process cannot be started, the reason is written there."""
    try:
        with leases.inheritable(env.get(leases.VARIABLE)) as lease:
            return subprocess.Popen(
                argv,
                env=env,
                cwd=workdir,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=lease,
                start_new_session=True,
            )
    except OSError as error:
        os.write(output, os.fsencode(f"cannot start {describe_os_error(error)}\n"))
        return None
    finally:
        os.close(output)
