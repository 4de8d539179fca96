"""What every module is given, and how the agent calls one."""

from __future__ import annotations

import importlib
import os
import re
import select
import selectors
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Dict

from clusterctl.node.refusal import Refusal, describe_os_error

Result = Dict[str, Any]

_VARIABLE = re.compile(r"\$(?:(\w+)|\{([^}]*)\})", re.ASCII)
_AFTER_EXIT_SECONDS = 1.0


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

    def say(self, text: str) -> None:
        """Tell the user, while the task runs, what it is waiting for."""

    def run(
        self, argv: list[str], cwd: Path | None = None, stdin: str | None = None, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        """The output can be watched live, so this is for programs that do the work. `ask` is for the others."""
        pipe = subprocess.PIPE
        env = {**os.environ, **variables, **self.environment}
        with subprocess.Popen(argv, cwd=cwd, env=env, stdin=pipe, stdout=pipe, stderr=pipe) as process:
            stdout, stderr = (
                output.decode(errors="replace") for output in _converse(process, os.fsencode(stdin or ""))
            )
        return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)

    def ask(
        self, argv: list[str], cwd: Path | None = None, stdin: str | None = None, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        """For output that is parsed: in the C locale, and never shown."""
        return self.run(argv, cwd, stdin, **{"LC_ALL": "C", "LANGUAGE": "C", **variables})

    def run_or_fail(self, argv: list[str], **variables: str) -> subprocess.CompletedProcess[str]:
        done = self.run(argv, None, None, **variables)
        if done.returncode != 0:
            problem = f"{os.path.basename(argv[0])} exited with status {done.returncode}"
            raise Failed(problem, rc=done.returncode, stdout=done.stdout, stderr=done.stderr)
        return done

    def expand(self, text: str) -> str:
        """`$NAME` and `~`, as the task's own environment has them."""
        env = {**os.environ, **self.environment}
        text = _VARIABLE.sub(lambda match: env.get(match[1] or match[2], match[0]), text)
        if "HOME" in env and (text == "~" or text.startswith("~/")):
            return env["HOME"].rstrip("/") + text[1:] or "/"
        return os.path.expanduser(text)

    def path(self, text: str) -> Path:
        if not (expanded := self.expand(text)):
            raise Failed("the path is empty")  # Path("") would be the home folder.
        return Path(expanded)


def _converse(process: subprocess.Popen[bytes], unsent: bytes) -> list[bytes]:
    """As `communicate`, but it does not wait for a daemon that the command left holding its output."""
    assert process.stdin and process.stdout and process.stderr
    outputs = {process.stdout.fileno(): bytearray(), process.stderr.fileno(): bytearray()}
    deadline = float("inf")
    with selectors.DefaultSelector() as selector:
        selector.register(process.stdin, selectors.EVENT_WRITE)
        for descriptor in outputs:
            selector.register(descriptor, selectors.EVENT_READ)
        while selector.get_map() and time.monotonic() < deadline:
            if process.poll() is not None:
                deadline = min(deadline, time.monotonic() + _AFTER_EXIT_SECONDS)
            for key, _ in selector.select(timeout=0.1):
                if key.fd in outputs:
                    data = os.read(key.fd, 1024 * 1024)
                    outputs[key.fd] += data
                    if not data:
                        selector.unregister(key.fd)
                    continue
                try:
                    unsent = unsent[os.write(key.fd, unsent[: select.PIPE_BUF]) :]
                except BrokenPipeError:
                    unsent = b""
                if not unsent:
                    selector.unregister(key.fd)
                    process.stdin.close()
    return [bytes(output) for output in outputs.values()]


def perform(module: str, function: str, task: dict[str, Any], arguments: dict[str, Any]) -> Result:
    try:
        result: Result = getattr(importlib.import_module(module), function)(Task(**task), **arguments)
    except Failed as failure:
        return {"failed": True, "msg": failure.problem, **failure.values}
    except OSError as error:
        return {"failed": True, "msg": describe_os_error(error)}
    return result
