"""Running the programs that download and build, with the mirrors' logins and without showing them."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import subprocess
import tempfile
from collections import deque
from pathlib import Path
from typing import Iterator, NamedTuple

from clusterctl.node.environments import credentials
from clusterctl.node.environments.model import Access
from clusterctl.node.modules.task import Failed, Task

_KEPT_LINES = 400
_SHOWN_LINES = 8
# Their names would keep equal failures on many nodes from being shown as one.
_RANDOM_FOLDER = re.compile(r"(/(?:pip-[a-z-]+|clusterctl-environment)-)\w{8}(?=/)")
_NO_ROUTE = ("name resolution", "Could not resolve", "NewConnectionError", "ProxyError", "Failed to connect")
_NO_ROUTE_ADVICE = (
    "\nA server could not be reached. Set a mirror or clusterctl_proxy, or, for nodes with no internet,"
    " clusterctl_wheels_from=controller."
)


class ProgramFailed(Failed):
    def __init__(self, what: str, output: str) -> None:
        # Only the last lines are shown, and pip ends a failed build with a screen of its own words.
        build = output.rpartition("[end of output]")[0].rstrip().splitlines()[-_SHOWN_LINES:]
        advice = _NO_ROUTE_ADVICE if any(sign in output for sign in _NO_ROUTE) else ""
        super().__init__(what + advice, stderr=output + "".join(f"{line}\n" for line in build))
        self.what = what
        self.output = output


class Runner(NamedTuple):
    task: Task
    access: Access
    private: Path  # A temporary folder that only this user can read.
    env: dict[str, str]

    def with_env(self, variables: dict[str, str]) -> Runner:
        return self._replace(env={**self.env, **variables})

    def run(self, argv: list[str], what: str, cwd: Path | None = None) -> None:
        """Unlike `Task.run`, it passes on only whole lines, since half a password could not be taken out."""
        last: deque[str] = deque(maxlen=_KEPT_LINES)
        with subprocess.Popen(
            argv, env=self.env, cwd=cwd, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        ) as process:
            for line in process.stdout or ():
                last.append(_RANDOM_FOLDER.sub(r"\1*", credentials.public(line.decode(errors="replace"))))
                self.log(last[-1])
        if process.returncode:
            raise ProgramFailed(f"{what} ended with status {process.returncode}.", "".join(last))

    def log(self, line: str) -> None:
        if self.task.watch != "nothing":
            self.task.tell("prints", line)


@contextlib.contextmanager
def open_runner(task: Task, access: Access) -> Iterator[Runner]:
    with tempfile.TemporaryDirectory(prefix="clusterctl-environment-") as private:
        env = {**os.environ, **task.environment}
        env.update(credentials.netrc_variables(access, env, Path(private)))
        env.update(PIP_DISABLE_PIP_VERSION_CHECK="1", PIP_NO_INPUT="1", GIT_TERMINAL_PROMPT="0")
        if access["pip_index"]:
            env["PIP_INDEX_URL"] = access["pip_index"]
        public = task._replace(tell=lambda kind, text: task.tell(kind, credentials.public(text)))
        yield Runner(public, access, Path(private), env)


@contextlib.contextmanager
def locked_folder(task: Task, folder: Path) -> Iterator[None]:
    """A bootstrap that was interrupted may have left its install running."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".busy").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            task.say(f"Waiting for another bootstrap to finish in {folder}")
            fcntl.flock(file, fcntl.LOCK_EX)
        except OSError:
            pass  # Lustre and NFS can be mounted without locks.
        yield
