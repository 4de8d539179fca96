"""What every module is given, and how the agent calls one."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
import re
import subprocess
import threading
from pathlib import Path
from typing import Any, Callable, Dict, NamedTuple, Tuple

from clusterctl.node import agent
from clusterctl.node.modules.programs import Relay, communicate
from clusterctl.node.refusal import Refusal, describe_os_error

Result = Dict[str, Any]
Request = Tuple[str, str, Dict[str, Any], Dict[str, Any]]  # The arguments of `perform`.

_VARIABLE = re.compile(r"\$(?:(\w+)|\{([^}]*)\})", re.ASCII)
_EDITING = threading.Lock()


class Failed(Refusal):
    """A failure with values for `register`."""

    def __init__(self, problem: str, **values: Any) -> None:
        super().__init__(problem)
        self.values = values


class Task(NamedTuple):  # Not a dataclass, whose import alone takes a tenth of an agent's time.
    check: bool
    diff: bool
    environment: dict[str, str]
    watch: str = "nothing"  # How much of a program's output the user wants to see while it runs.
    tell: Callable[[str, str], None] = lambda kind, text: None

    @property
    def environ(self) -> dict[str, str]:
        """The agent's variables, overridden by the task's."""
        return {**os.environ, **self.environment}

    def with_variables(self, **variables: str) -> Task:
        return self._replace(environment={**self.environment, **variables})

    def say(self, text: str) -> None:
        """Tell the user, while the task runs, what it is waiting for."""
        self.tell("waits", text)

    def report(self, progress: str) -> None:
        """For a terminal only: the next report replaces it."""
        self.tell("progress", progress)

    def run(
        self, argv: list[str], cwd: Path | None = None, stdin: str | None = None, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        """The output can be watched live, so this is for programs that do the work. `ask` is for the others."""
        return self._run(argv, cwd, stdin, {**variables, **self.environment}, self.watch)

    def ask(
        self, argv: list[str], cwd: Path | None = None, stdin: str | None = None, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        """For output that is parsed: in the C locale, and never shown."""
        return self._run(argv, cwd, stdin, {**self.environment, "LC_ALL": "C", "LANGUAGE": "C", **variables}, "nothing")

    def _run(
        self, argv: list[str], cwd: Path | None, stdin: str | None, variables: dict[str, str], watch: str
    ) -> subprocess.CompletedProcess[str]:
        pipe = subprocess.PIPE
        relay = Relay(watch, lambda lines: self.tell("prints", lines))
        env = {**os.environ, **variables}
        with subprocess.Popen(argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe) as process:
            stdout, stderr = (
                each.decode(errors="replace") for each in communicate(process, os.fsencode(stdin or ""), relay)
            )
        return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)

    def expand(self, text: str) -> str:
        """`$NAME` and `~`, as the task's own environment has them."""
        env = self.environ
        text = _VARIABLE.sub(lambda match: env.get(match[1] or match[2], match[0]), text)
        if "HOME" in env and (text == "~" or text.startswith("~/")):
            return env["HOME"].rstrip("/") + text[1:] or "/"
        return os.path.expanduser(text)

    def path(self, text: str) -> Path:
        if not (expanded := self.expand(text)):
            raise Failed("the path is empty")  # Path("") would be the home folder.
        return Path(expanded)


def perform(module: str, function: str, task: dict[str, Any], arguments: dict[str, Any]) -> Result:
    return perform_with(Task(**task, tell=agent.caller()), module, function, arguments)


def perform_each(requests: list[Request]) -> list[dict[str, Any]]:
    return [agent.outcome_of(request[1], functools.partial(perform, *request)) for request in requests]


def perform_with(task: Task, module: str, function: str, arguments: dict[str, Any]) -> Result:
    work = getattr(importlib.import_module(module), function)
    try:
        with _EDITING if hasattr(work, "traits") and work.traits.edits else contextlib.nullcontext():
            result: Result = work(task, **arguments)
    except Failed as failure:
        return {"failed": True, "msg": failure.problem, **failure.values}
    except OSError as error:
        needs_root = isinstance(error, PermissionError) and os.geteuid() != 0
        return {"failed": True, "msg": describe_os_error(error) + (". It may need 'become: true'." * needs_root)}
    return result
