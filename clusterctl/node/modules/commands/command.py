from __future__ import annotations

from clusterctl.node.modules.command_lines import words_of
from clusterctl.node.modules.commands.runner import CommandOptions, run_command
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task


@module(free_form="cmd")
def command(
    task: Task,
    *,
    cmd: str | None = None,
    argv: list[str] | None = None,
    expand_argument_vars: bool = True,
    executable: str | None = None,
    chdir: str | None = None,
    creates: str | None = None,
    removes: str | None = None,
    stdin: str | None = None,
    stdin_add_newline: bool = True,
    strip_empty_ends: bool = True,
) -> Result:
    """Run a program, with no shell."""
    if bool(cmd and cmd.strip()) == bool(argv):
        raise Failed("give either a command or 'argv'", rc=256)
    words = argv or words_of(cmd or "", "the command")
    expanded = [task.expand(word) for word in words] if expand_argument_vars else words
    options = CommandOptions(chdir, creates, removes, stdin, stdin_add_newline, strip_empty_ends)
    warnings = {"warnings": ["command does not heed 'executable'; shell does"]} if executable else {}
    return {**run_command(task, expanded, words, options), **warnings}
