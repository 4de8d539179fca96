"""The node's half of `script`."""

from __future__ import annotations

import os
import shlex
import tempfile
from pathlib import Path

from clusterctl.node.modules.commands.command import CommandOptions, run_command
from clusterctl.node.modules.task import Result, Task


def run_script(
    task: Task,
    *,
    name: str,
    content: bytes,
    arguments: str,
    chdir: str | None,
    creates: str | None,
    removes: str | None,
    executable: str | None,
    shell: str,
) -> Result:
    options = CommandOptions(chdir, creates, removes, strip_empty_ends=False)
    if reason := options.reason_not_to_run(task):
        return {"skipped": True, "msg": reason}
    if task.check:
        return {"changed": True} if creates or removes else {"skipped": True}
    with tempfile.TemporaryDirectory(prefix="clusterctl-script-", dir=_where_programs_can_run()) as folder:
        path = Path(folder, name)
        path.write_bytes(content)
        path.chmod(0o700)
        line = f"{executable or ''} {shlex.quote(str(path))} {arguments}"
        result = run_command(task, [shell, "-c", line], line, options)
    return {key: result[key] for key in ("changed", "failed", "msg", "rc", "stdout", "stderr")}


def _where_programs_can_run() -> str | None:
    """Hardened hosts mount /tmp with noexec."""
    for folder in (tempfile.gettempdir(), os.path.expanduser("~"), "/var/tmp"):
        if os.access(folder, os.W_OK) and not os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0):
            return folder
    return None
