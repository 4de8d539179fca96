"""The Python API: a cluster's nodes, launching a job, and a run's state and logs.

Each call runs the command with --json. So it behaves exactly as the command does, and it works inside a notebook or
any other event loop.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from clusterctl.errors import BadInput, ClusterctlError

__all__ = ["BadInput", "Cluster", "ClusterctlError", "Run"]


def _flags(**options: object) -> list[str]:
    given = (
        (name.replace("_", "-"), value) for name, value in options.items() if value is not None and value is not False
    )
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in given]


@dataclass(frozen=True)
class Cluster:
    """With no inventory, the one that the command would use."""

    inventory: str | os.PathLike[str] | None = None

    def nodes(self, limit: str | None = None) -> list[dict[str, Any]]:
        return list(self._ask("inventory", _flags(limit=limit))["nodes"])

    def launch(
        self,
        job: str | os.PathLike[str],
        *arguments: str,
        variables: Mapping[str, object] | None = None,
        limit: str | None = None,
        queue: bool = False,
    ) -> "Run":
        """Returns once every rank has started, or the run is queued."""
        settings = [word for name, value in (variables or {}).items() for word in ("-e", f"{name}={value}")]
        flags = [*settings, *_flags(limit=limit, queue=queue)]
        return Run(self, self._ask("launch", flags, os.fspath(job), *arguments)["id"])

    def runs(self) -> list["Run"]:
        """Oldest first."""
        return [Run(self, each["id"]) for each in self._ask("runs", [])["runs"]]

    def run(self, name: str | None = None) -> "Run":
        """By id, prefix or job name. With none, the newest."""
        return Run(self, self._ask("status", [], *filter(None, [name]))["id"])

    def _ask(self, command: str, flags: list[str], *words: str, may_fail: bool = False) -> dict[str, Any]:
        return dict(json.loads("".join(self._lines(command, flags, words, may_fail))))

    def _lines(
        self, command: str, flags: list[str], words: Iterable[str], may_fail: bool = False
    ) -> Generator[str, None, None]:
        """With `may_fail`, a command that has printed its answer may exit with 1."""
        where = _flags(inventory=self.inventory and os.fspath(self.inventory))
        argv = [sys.executable, "-P", "-m", "clusterctl", command, "--json", *where, *flags, "--", *words]
        with tempfile.TemporaryFile("w+", errors="replace") as said:
            with subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=said, text=True
            ) as child:
                has_answered = False
                try:
                    for line in child.stdout or ():
                        has_answered = True
                        yield line
                except GeneratorExit:
                    child.terminate()
                    raise
            if child.returncode and not (may_fail and has_answered):
                said.seek(0)
                raise (BadInput if child.returncode == BadInput.exit_status else ClusterctlError)(said.read().strip())


@dataclass(frozen=True)
class Run:
    cluster: Cluster
    id: str

    def status(self) -> dict[str, Any]:
        return self.cluster._ask("status", [], self.id)

    def wait(self) -> dict[str, Any]:
        """Gives its status once it has ended, whether it has succeeded or not."""
        return self.cluster._ask("wait", [], self.id, may_fail=True)

    def stop(self, grace: float | None = None, force: bool = False) -> dict[str, Any]:
        return self.cluster._ask("stop", _flags(grace=grace, force=force), self.id)

    def logs(
        self, follow: bool = False, rank: int | str | None = None, tail: int | None = None, grep: str | None = None
    ) -> Generator[dict[str, Any], None, None]:
        flags = _flags(follow=follow, rank=rank, tail=tail, grep=grep)
        with closing(self.cluster._lines("logs", flags, [self.id])) as lines:
            yield from map(json.loads, lines)
