"""What every module is given, and how the agent calls one."""

from __future__ import annotations

import importlib
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Dict

from clusterctl.node.refusal import Refusal, describe_os_error

Result = Dict[str, Any]


class Failed(Refusal):
    """A failure with values for `register`."""

    def __init__(self, problem: str, **values: Any) -> None:
        super().__init__(problem)
        self.values = values


@dataclass(frozen=True)
class Task:
    check: bool
    diff: bool
    environment: dict[str, str]

    def run(
        self, argv: list[str], cwd: Path | None = None, stdin: str | None = None, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            argv,
            cwd=cwd,
            env={**os.environ, **variables, **self.environment},
            input=os.fsencode(stdin or ""),
            capture_output=True,
        )
        stdout, stderr = (output.decode(errors="replace") for output in (done.stdout, done.stderr))
        return subprocess.CompletedProcess(argv, done.returncode, stdout, stderr)

    def run_or_fail(self, argv: list[str], **variables: str) -> subprocess.CompletedProcess[str]:
        done = self.run(argv, None, None, **variables)
        if done.returncode != 0:
            problem = f"{os.path.basename(argv[0])} exited with status {done.returncode}"
            raise Failed(problem, rc=done.returncode, stdout=done.stdout, stderr=done.stderr)
        return done


def expand(path: str) -> Path:
    if not path:
        raise Failed("the path is empty")  # Path("") would be the home folder.
    return Path(os.path.expanduser(os.path.expandvars(path)))


def perform(module: str, function: str, task: dict[str, Any], arguments: dict[str, Any]) -> Result:
    try:
        result: Result = getattr(importlib.import_module(module), function)(Task(**task), **arguments)
    except Failed as failure:
        return {"failed": True, "msg": failure.problem, **failure.values}
    except OSError as error:
        return {"failed": True, "msg": describe_os_error(error)}
    return result
