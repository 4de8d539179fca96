"""The first process in a run's container. It starts one stage, and ends it on request or if the supervisor dies.

Requests come through the supervisor's socket, so the container engine never sees or stores a secret.
"""

from __future__ import annotations

import os
import select
import signal
from pathlib import Path
from typing import Any

from clusterctl.node import processes
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.model.plan import RANK_SHIM
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.rpc.local_server import LocalConnection
from clusterctl.node.run.rpc.waker import Waker
from clusterctl.node.run.workers.environment import job_environment, workdir_of
from clusterctl.node.run.workers.process_start import CANNOT_START, resolved_start, start_process
from clusterctl.node.run.workers.teardown import Teardown


def main(path: Path) -> int:
    folder = RunFolder(path)
    spec = folder.spec()
    processes.adopt_orphans()
    try:
        return _ContainerInit(folder, spec).run()
    except Refusal as refusal:
        print(refusal.problem)
        return CANNOT_START
    finally:
        if spec["owns_workdir"]:
            _chown_to_login(spec["plan"]["workdir"], folder.spec_file.stat())


class _ContainerInit:
    def __init__(self, folder: RunFolder, spec: Spec) -> None:
        self._folder = folder
        self._spec = spec
        self._teardown = Teardown()
        self._children: dict[int, Any] = {}
        self._launchers: list[int] = []
        self._code = 0

    def run(self) -> int:
        waker = Waker()
        signal.set_wakeup_fd(waker.write_end, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: self._stopped_from_outside())
        supervisor = LocalConnection.to_supervisor(self._folder)
        supervisor.send({"container_init": True})
        while self._teardown.kill_at is None or not self._teardown.poll(self._launchers):
            watched = [waker.fileno(), *([supervisor.connection.fileno()] if supervisor.is_open else [])]
            ready, _, _ = select.select(watched, [], [], None if self._teardown.kill_at is None else 0.05)
            waker.clear()
            if supervisor.connection.fileno() in ready:
                for request in supervisor.receive():
                    self._handle(request)
                if not supervisor.is_open:
                    self._teardown.begin(0)
            self._reap()
        return self._code

    def _stopped_from_outside(self) -> None:
        self._code = 128 + signal.SIGTERM
        self._teardown.begin(self._spec["stop_grace"])

    def _handle(self, request: dict[str, Any]) -> None:
        if "signal" in request:
            self._teardown.send_to_ranks(request["signal"], [*self._launchers, *request["launchers"]])
            return
        if "terminate" in request:
            self._launchers += request["launchers"]
            self._teardown.begin(request["terminate"])
            return
        plan = self._spec["plan"]
        environment = job_environment(plan)
        for start in request["starts"]:
            # Out here a rank has no pipe of its own to the supervisor, unless a shim makes one.
            if start["rank"] is not None:
                start["argv"] = [RANK_SHIM]
            argv, env = resolved_start(start, plan, self._folder, environment, request["runtime"])
            if not (child := start_process(argv, {**env, **request["secrets"]}, workdir_of(plan), os.dup(1))):
                raise Refusal("the container's first command did not start")
            self._children[child.pid] = child
            self._launchers += [child.pid] if request["is_launcher"] else []

    def _reap(self) -> None:
        for pid, code in processes.reap():
            if child := self._children.pop(pid, None):
                child.returncode = code
                self._code = self._code or (code if code >= 0 else 128 - code)
                if not self._children:
                    self._teardown.begin(self._spec["stop_grace"])


def _chown_to_login(workdir: str, login: os.stat_result) -> None:
    """What root made in the run's own folder goes to the login, which could otherwise not read or clean it."""
    if os.getuid() != 0 or login.st_uid == 0:
        return
    device = os.stat(workdir).st_dev
    for _, folders, files, descriptor in os.fwalk(workdir):
        for name in (*folders, *files):
            try:
                status = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
                if status.st_dev != device and name in folders:
                    folders.remove(name)
                elif status.st_uid == 0 and status.st_dev == device:
                    os.chown(name, login.st_uid, login.st_gid, dir_fd=descriptor, follow_symlinks=False)
            except OSError:
                continue
