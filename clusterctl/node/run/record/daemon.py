"""Starting a run's long-lived processes so that they outlive the agent, the connection and the controller."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from typing import Any

from clusterctl.node.host import PYTHON_FLAGS
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.record.folder import RunFolder

_UNDER_ANY_PYTHON = """
for python in python3 "$1" python /opt/conda/bin/python /root/miniconda3/bin/python /root/anaconda3/bin/python; do
    if command -v "$python" >/dev/null; then shift; exec "$python" "$@"; fi
done
echo "the image has no python3 on its PATH, and clusterctl needs 3.8 or later there"; exit 127
"""


def role_argv(folder: RunFolder, role: str) -> list[str]:
    return [sys.executable, *PYTHON_FLAGS, str(folder.code_file), role, str(folder.path)]


def role_argv_in_container(folder: RunFolder, role: str, job_python: str) -> list[str]:
    return [*python_in_container(job_python), *role_argv(folder, role)[1:]]


def python_in_container(job_python: str) -> list[str]:
    return ["/bin/sh", "-c", _UNDER_ANY_PYTHON, "sh", job_python]


def spawn(folder: RunFolder, role: str, handover: dict[str, Any]) -> Any:
    """Returns what the process announces once it is ready. `handover` goes by pipe, since it holds secrets."""
    with open(folder.path / f"{role}.log", "ab") as log:
        starter = subprocess.Popen(
            role_argv(folder, role),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            start_new_session=True,
        )
    announcement, _ = starter.communicate(json.dumps(handover).encode())
    if not announcement:
        last_line = ["", *(folder.path / f"{role}.log").read_text(errors="replace").splitlines()][-1]
        raise Refusal(f"the run's {role} did not start: {last_line}")
    return json.loads(announcement)


def detach(folder: RunFolder, role: str) -> tuple[dict[str, Any], int]:
    """The started process's first call. Returns the handover and the role's lock."""
    if os.fork():
        os._exit(0)
    lock = folder.hold(role)
    return json.load(sys.stdin), lock


def announce(value: Any) -> None:
    try:
        os.write(1, json.dumps(value).encode())
    finally:
        let_go_of_starter()


def let_go_of_starter() -> None:
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    os.close(null)
