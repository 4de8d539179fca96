"""The `command` and `shell` modules. `script` runs through them too."""

from __future__ import annotations

import datetime
import glob
import os
from pathlib import Path
from typing import NamedTuple

from clusterctl.node.modules.command_lines import words_of
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.refusal import describe_os_error


class CommandOptions(NamedTuple):
    chdir: str | None
    creates: str | None
    removes: str | None
    stdin: str | None = None
    stdin_add_newline: bool = True
    strip_empty_ends: bool = True

    def folder(self, task: Task) -> Path | None:
        return task.path(self.chdir) if self.chdir else None

    def reason_not_to_run(self, task: Task) -> str | None:
        def exists(pattern: str) -> bool:
            return bool(glob.glob(os.path.join(glob.escape(str(self.folder(task) or "")), task.path(pattern))))

        # Playbooks look for Ansible's words in stdout.
        if self.creates and exists(self.creates):
            return f"skipped, since {task.expand(self.creates)} exists"
        if self.removes and not exists(self.removes):
            return f"skipped, since {task.expand(self.removes)} does not exist"
        return None


def run_command(task: Task, argv: list[str], shown: str | list[str], options: CommandOptions) -> Result:
    nothing = {"cmd": shown, "rc": 0, "stdout": "", "stderr": "", "start": None, "end": None, "delta": None}
    folder = options.folder(task)
    if folder and not folder.is_dir():
        raise Failed(f"the folder {folder} does not exist", **{**nothing, "rc": None})
    if reason := options.reason_not_to_run(task):
        return {**nothing, "stdout": reason, "msg": reason}
    if task.check:
        return {**nothing, "changed": True} if options.creates or options.removes else {**nothing, "skipped": True}
    began = datetime.datetime.now()
    try:
        done = task.run(
            argv, folder, options.stdin + "\n" if options.stdin and options.stdin_add_newline else options.stdin
        )
    except OSError as error:
        line = shown if isinstance(shown, str) else " ".join(shown)
        raise Failed(describe_os_error(error), cmd=line, rc=error.errno, stdout="", stderr="") from None
    ended = datetime.datetime.now()
    ends = "\r\n" if options.strip_empty_ends else ""
    return {
        "changed": True,
        "failed": done.returncode != 0,
        "msg": f"the command exited with status {done.returncode}" if done.returncode else "",
        "cmd": shown,
        "rc": done.returncode,
        "stdout": done.stdout.rstrip(ends),
        "stderr": done.stderr.rstrip(ends),
        "start": str(began),
        "end": str(ended),
        "delta": str(ended - began),
    }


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
