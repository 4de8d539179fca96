"""The node's half of `reboot`."""

from __future__ import annotations

import os
import shlex
import shutil

from clusterctl.node.modules.task import Failed, Result, Task

_FOLDERS = ["/sbin", "/bin", "/usr/sbin", "/usr/bin", "/usr/local/sbin"]


def begin_reboot(task: Task, *, command: str | None, folders: list[str] | None, minutes: int, msg: str) -> Result:
    name, _, arguments = (command or "shutdown").strip().partition(" ")
    program = shutil.which(name, path=os.pathsep.join(folders or _FOLDERS))
    if not program:
        raise Failed(f"there is no {name} in {', '.join(folders or _FOLDERS)}")
    argv = (
        ["/bin/sh", "-c", f"{shlex.quote(program)} {arguments}"]
        if command
        else [program, "-r", "--", str(minutes), msg]
    )
    done = task.run(argv)
    # The shutdown itself may end the command, by a signal.
    if 0 < done.returncode < 128:
        advice = "" if os.geteuid() == 0 else ": it needs 'become: true'"
        raise Failed(f"{name} exited with status {done.returncode}{advice}", stdout=done.stdout, stderr=done.stderr)
    return {}
