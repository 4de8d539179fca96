"""Runs the job's command for uploading a checkpoint once, and ends all that it started.

It is no descendant of the supervisor, so that it can go on when the ranks are ended. It never outlives the supervisor.
"""

from __future__ import annotations

import contextlib
import os
import re
import select
import signal
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from clusterctl.node import processes
from clusterctl.node.files import write_json
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.checkpoints.upload.uploader import ROLE
from clusterctl.node.run.logs.lines import LineCutter
from clusterctl.node.run.logs.progress_lines import COLOUR
from clusterctl.node.run.model.checkpoints import UploadResult
from clusterctl.node.run.model.spec import Spec
from clusterctl.node.run.record import daemon
from clusterctl.node.run.record.folder import RunFolder
from clusterctl.node.run.workers import parent_death
from clusterctl.node.run.workers.environment import upload_environment
from clusterctl.node.run.workers.teardown import Teardown
from clusterctl.node.system_files import read

_POLL_SECONDS = 0.1
# For a client to abort its multipart uploads.
_GRACE_SECONDS = 2.0
_IDLE_SECONDS, _IDLE_BYTES = 60, 64 * 1024
_TAIL_BYTES, _MAX_REASON = 16 * 1024, 400
_ERROR = re.compile(r"error|fail|denied|refused|cannot|unable", re.IGNORECASE)


def main(path: Path) -> None:
    folder = RunFolder(path)
    request, _ = daemon.detach(folder, ROLE)
    processes.adopt_orphans()
    command = _Command(folder, request)
    signal.signal(signal.SIGTERM, lambda *_: command.end("the command was ended from outside"))
    daemon.announce(os.getpid())
    try:
        command.run()
    except (OSError, Refusal) as error:
        command.end(f"the command cannot start: {problem_of(error)}")
    write_json(folder.upload_file, command.result())


class _Command:
    def __init__(self, folder: RunFolder, request: dict[str, Any]) -> None:
        self._folder, self._request = folder, request
        self._cutter = LineCutter(map(os.fsencode, request["secrets"].values()))
        self._teardown = Teardown()
        self._tail = b""
        self._code: int | None = None
        self._problem: str | None = None
        self._has_timed_out = False
        self._read_so_far = 0
        self._read_at = time.monotonic()

    def end(self, problem: str) -> None:
        self._problem = self._problem or problem
        self._teardown.begin(_GRACE_SECONDS)

    def _start(self, spec: Spec) -> subprocess.Popen[bytes]:
        plan, request = spec["plan"], self._request
        argv = [request["checkpoint"].join(pieces) for pieces in plan["checkpoint_upload"]]
        argv[0] = os.path.expanduser(argv[0])
        if argv[0].endswith(".py"):
            argv.insert(0, sys.executable if plan["container"] else plan["python"])
        return subprocess.Popen(
            argv,
            env={**upload_environment(plan), **request["secrets"], "CLUSTERCTL_CHECKPOINT": request["name"]},
            cwd=plan["workdir"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def run(self) -> None:
        spec = self._folder.spec()
        assert spec["checkpoints"] and spec["checkpoints"]["upload"]
        timeout = spec["checkpoints"]["upload"]["timeout"]
        check_seconds = min(timeout / 4, _IDLE_SECONDS / 4)
        with contextlib.ExitStack() as stack:
            child = self._start(spec)
            assert child.stdout
            parent_death.kill_with_us(child.pid, stack)
            self._teardown.groups.add(child.pid)
            outputs, check_at = [child.stdout.fileno()], time.monotonic() + check_seconds
            while self._teardown.kill_at is None or not self._teardown.poll([]):
                self._read(outputs, _POLL_SECONDS)
                for code in (code for pid, code in processes.reap() if pid == child.pid):
                    self._code = child.returncode = code
                    self._teardown.begin(_GRACE_SECONDS)
                if self._request["supervisor"] not in self._folder.living_daemons(["supervisor"]):
                    self.end("its supervisor has gone")
                if time.monotonic() > check_at and self._teardown.kill_at is None:
                    check_at = time.monotonic() + check_seconds
                    if self._idle_seconds() > timeout:
                        self._has_timed_out = True
                        self.end(f"the command was ended after {timeout:g} s without reading (upload_timeout)")
            self._read(outputs, 0)

    def _read(self, outputs: list[int], seconds: float) -> None:
        for output in select.select(outputs, [], [], seconds)[0]:
            if not (data := os.read(output, 1024**2)):
                outputs.remove(output)
            self._tail = (self._tail + self._cutter.feed(data))[-_TAIL_BYTES:]

    def _idle_seconds(self) -> float:
        """A large checkpoint may take any time, so only the time since the command last read something counts."""
        accounts = (read(f"/proc/{pid}/io") for pid in processes.descendants([os.getpid()], processes.living()))
        total = sum(int(each.split()[1]) for each in accounts if each.startswith("rchar"))
        if abs(total - self._read_so_far) >= _IDLE_BYTES:
            self._read_so_far, self._read_at = total, time.monotonic()
        seconds = time.monotonic() - self._read_at
        is_idle = total and seconds > _IDLE_SECONDS
        result: UploadResult = {"warning": "its command has read nothing for a minute"} if is_idle else {}
        with contextlib.suppress(OSError):
            write_json(self._folder.upload_file, result)
        return seconds

    def result(self) -> UploadResult:
        output = COLOUR.sub("", (self._tail + self._cutter.finish()).decode(errors="replace"))
        lines, problem = [line.strip() for line in output.splitlines() if line.strip()], self._problem
        if not problem and self._code != 0:
            code = self._code or 0
            problem = f"the command exited with {code}" if code > 0 else f"the command was killed by signal {-code}"
            if last := next(filter(_ERROR.search, reversed(lines)), lines[-1] if lines else ""):
                # Clients name the files first, and the reason last.
                problem += f": {last if len(last) <= _MAX_REASON else '...' + last[-_MAX_REASON:]}"
        return {"problem": problem, "has_timed_out": self._has_timed_out, "output": lines}
