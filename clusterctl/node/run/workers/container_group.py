"""A worker group in a container. Our one child is the engine's client, and a container init inside does the rest."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Any, Mapping

from clusterctl.node.run.planning.stages import Stage
from clusterctl.node.run.record import daemon
from clusterctl.node.run.rpc.local_server import LocalConnection
from clusterctl.node.run.workers import containers
from clusterctl.node.run.workers.worker_group import Context, WorkerGroup

# Beyond the grace, for the container init to finish and the engine to remove the container by itself.
_ENGINE_SECONDS = 10.0


class ContainerWorkerGroup(WorkerGroup):
    def __init__(self, context: Context, stage: Stage) -> None:
        super().__init__(context, stage)
        assert self._plan["container"]
        self._container = self._plan["container"]
        self._runtime: Mapping[str, str] = {}
        self._container_init: LocalConnection | None = None
        self._may_have_container = False

    def _start_processes(self, runtime: Mapping[str, str]) -> None:
        self._runtime = runtime
        self._may_have_container = True
        folder = self._context.folder
        init = daemon.role_argv_in_container(folder, "container_init", self._plan["python"])
        self._spawn(containers.run_argv(self._container, str(folder.path), init), dict(os.environ), None)

    def _on_message(self, line: LocalConnection, message: dict[str, Any]) -> bool:
        if "container_init" not in message:
            return super()._on_message(line, message)
        self._container_init = line
        if self.is_terminating:
            return True
        command = {"starts": self.stage.starts, "runtime": self._runtime, "secrets": self._context.secrets}
        line.send({**command, "is_launcher": self._has_ranks})
        self._started.add(None)
        return False

    def send(self, signal_name: str) -> None:
        self._command(signal=signal_name)

    def terminate(self, grace: float) -> None:
        if self.teardown.begin(grace):
            self._command(terminate=grace)

    def _command(self, **command: Any) -> None:
        if self._container_init and self._container_init.is_open:
            with contextlib.suppress(OSError):
                self._container_init.send({**command, "launchers": sorted(self._launchers)})

    def _tear_down(self) -> bool:
        assert self.teardown.kill_at is not None
        if self._children and time.monotonic() < self.teardown.kill_at + _ENGINE_SECONDS:
            return False
        if self._may_have_container:
            self._may_have_container = False
            if left := containers.remove(self._container):
                self._context.folder.note("containers_left", containers=left)
        return self.teardown.poll([])  # The shims' ids are the container's, and mean nothing here.
