"""What `command`, `shell` and `script` have in common."""

from __future__ import annotations

import datetime
import glob
import os
from pathlib import Path
from typing import NamedTuple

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
