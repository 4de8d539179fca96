from __future__ import annotations

from clusterctl.node.modules.commands.runner import CommandOptions, run_command
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result, Task


@module(free_form="cmd")
def shell(
    task: Task,
    *,
    cmd: str,
    executable: str = "/bin/sh",
    chdir: str | None = None,
    creates: str | None = None,
    removes: str | None = None,
    stdin: str | None = None,
    stdin_add_newline: bool = True,
    strip_empty_ends: bool = True,
) -> Result:
    """Run a line through a shell."""
    options = CommandOptions(chdir, creates, removes, stdin, stdin_add_newline, strip_empty_ends)
    return run_command(task, [executable, "-c", cmd], cmd, options)
