"""Tasks with `async`. Each runs in a detached process of its own, and leaves its result in a file."""

from __future__ import annotations

import fcntl
import json
import marshal
import os
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

from clusterctl.node import agent
from clusterctl.node.files import create_new, read_json, write_json
from clusterctl.node.host import PYTHON_FLAGS
from clusterctl.node.modules.task import Failed, Result, Task, perform_with

_STUB = """
import marshal, os, sys
order = marshal.load(sys.stdin.buffer)
if not os.fork():
    loader = {"__name__": "loader"}
    exec(order["sources"]["clusterctl/node/loader.py"], loader)
    sys.meta_path.insert(0, loader["MemoryImporter"](order.pop("sources")))
    from clusterctl.node.modules.commands.jobs import work_on
    work_on(**order)
"""
# So that an agent whose controller has gone does not stay for as long as the job.
_WATCH_SECONDS = 10
_relayed_bytes: dict[str, int] = {}  # How much of each job's output has been passed on.


def _record(job: str) -> Path:
    if not re.fullmatch(r"\w[\w.]*", job):
        raise Failed(f"'{job}' is not the id of a job")
    return Path(os.path.expanduser("~/.ansible_async"), job)


def _output(job: str) -> Path:
    """The job's process holds a lock on this, which shows that it is alive."""
    return _record(job).with_name(f"{job}.output")


def start(task: Task, *, work: dict[str, Any], limit: int, watched: bool) -> Result:
    job = f"j{int.from_bytes(os.urandom(5), 'big')}.{os.getpid()}"
    _record(job).parent.mkdir(mode=0o700, exist_ok=True)
    settings = {"check": task.check, "diff": task.diff, "environment": task.environment}
    settings["watch"] = task.watch if watched else "nothing"
    order = {"sources": dict(agent.code), "job": job, "limit": limit, "settings": settings, "work": work}
    with create_new(_output(job)) as output:
        fcntl.flock(output, fcntl.LOCK_EX)
        # The order may hold secrets, so it goes by pipe.
        argv = [sys.executable, *PYTHON_FLAGS, "-c", _STUB]
        streams: dict[str, Any] = {"stdout": output, "stderr": subprocess.DEVNULL}
        subprocess.run(argv, input=marshal.dumps(order), start_new_session=True, check=True, **streams)
    return {"changed": True, **_identity(job), "finished": False}


def work_on(job: str, limit: int, settings: dict[str, Any], work: dict[str, Any]) -> None:
    """The detached process. Its stdout is the job's output file."""

    def end_at_limit() -> None:
        try:
            write_json(_record(job), {"failed": True, "msg": f"the task did not end within its {limit} s of 'async'"})
        finally:
            os.killpg(0, signal.SIGKILL)

    timer = threading.Timer(limit, end_at_limit)
    timer.daemon = True
    timer.start()
    task = Task(**settings, tell=lambda kind, text: print(json.dumps([kind, text]), flush=True))
    result = perform_with(task, **work)
    timer.cancel()
    write_json(_record(job), result)


def _identity(job: str) -> Result:
    return {"ansible_job_id": job, "results_file": str(_record(job)), "started": True}


def status(job: str) -> Result:
    silent = {"stdout": "", "stderr": "", **_identity(job)}
    try:
        with _output(job).open("rb") as output:
            fcntl.flock(output, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return {**silent, "finished": False}
    except FileNotFoundError:
        problem = f"there is no job {job}. Ask as the user who started it, with the same 'become'."
        raise Failed(problem, **silent, finished=True) from None
    result = read_json(_record(job)) or {"failed": True, "msg": "the job was killed, or the node rebooted"}
    return {**silent, **result, "finished": True}


def await_end(task: Task, *, job: str) -> Result:
    """Passes on the job's progress and output, for a while. The record of a job that has ended is removed."""
    deadline = time.monotonic() + _WATCH_SECONDS
    with _output(job).open("rb") as output:
        output.seek(_relayed_bytes.get(job, 0))
        while True:
            result = status(job)
            for line in iter(output.readline, b""):
                if not line.endswith(b"\n"):
                    output.seek(-len(line), os.SEEK_CUR)
                    break
                task.tell(*json.loads(line))
            if result["finished"]:
                forget(job)
                return result
            if time.monotonic() > deadline:
                _relayed_bytes[job] = output.tell()
                return result
            time.sleep(0.05)


def forget(job: str) -> str:
    for path in (_record(job), _output(job)):
        path.unlink(missing_ok=True)
    return str(_record(job))
