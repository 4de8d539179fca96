"""A private folder that stands in for a run's own, and a launcher there for the Python of the job's container."""

from __future__ import annotations

import functools
import json
import os
import shlex
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Mapping

from clusterctl.node.doctor import cleanup
from clusterctl.node.host import PYTHON_FLAGS
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.control.preflight import require_workdir
from clusterctl.node.run.model.plan import ContainerPlan, NodePlan
from clusterctl.node.run.record import daemon
from clusterctl.node.run.workers import containers

_PLACES = ("/tmp", "/var/tmp", "/dev/shm", "~")
_ROOM_BYTES = 8 * 1024**2
# The engine's words hold the user's text, so they are read from a file and pass through no shell.
_EXEC = "import json,os,sys;words=json.load(open(sys.argv[1]));os.execvp(words[0],words+sys.argv[2:])"


@functools.lru_cache(maxsize=None)
def make() -> str:
    """Somewhere that has room, and lets a program run."""
    for place in map(os.path.expanduser, _PLACES):
        if not os.access(place, os.W_OK):
            continue
        disk = os.statvfs(place)
        has_room = disk.f_bavail * disk.f_frsize > _ROOM_BYTES and (disk.f_favail > 1000 or not disk.f_files)
        if has_room and not disk.f_flag & getattr(os, "ST_NOEXEC", 0):
            folder = tempfile.mkdtemp(prefix="clusterctl-doctor-", dir=place)
            cleanup.on_exit(lambda: shutil.rmtree(folder, ignore_errors=True))  # noqa: B023
            return folder
    raise Refusal(f"there is no room for a temporary folder in {', '.join(_PLACES)}", "Make room in one of them.")


def populate(plan: NodePlan, own_workdir: str | None, files: Mapping[str, bytes]) -> str | None:
    """`files` go into the stand-in working directory. Gives a program that acts as the Python of the container."""
    require_workdir(own_workdir)
    if not own_workdir:
        os.mkdir(plan["workdir"])
        for name, content in files.items():
            path = Path(plan["workdir"], name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return _container_python(plan["container"], make(), plan["python"]) if plan["container"] else None


def _container_python(planned: ContainerPlan, scratch: str, python: str) -> str:
    container = planned.copy()
    # A launch would make these. We do without them, and the home that is among them.
    absent = [folder for folder in planned["folders"] if not os.path.isdir(folder)]
    container["folders"] = []
    container["mounts"] = [mount for mount in planned["mounts"] if mount["source"] not in absent]
    homes = [f"--env=HOME={folder}" for folder in absent]
    container["options"] = ["--env=HOME=/tmp" if option in homes else option for option in planned["options"]]
    containers.prepare(container)
    folder = Path(scratch, "container")
    folder.mkdir()
    argv = containers.run_argv(container, str(folder), daemon.python_in_container(python))
    (folder / "argv.json").write_text(json.dumps(argv))
    words = shlex.join([sys.executable, *PYTHON_FLAGS, "-c", _EXEC, str(folder / "argv.json")])
    (folder / "python").write_text(f'#!/bin/sh\nexec {words} "$@"\n')
    (folder / "python").chmod(0o700)
    cleanup.on_exit(lambda: containers.remove(container))
    return str(folder / "python")
