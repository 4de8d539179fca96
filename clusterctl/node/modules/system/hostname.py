from __future__ import annotations

import os
import re
import socket
from pathlib import Path
from typing import Literal

from clusterctl.node.facts.distribution import systemd_is_running
from clusterctl.node.facts.software import host_names
from clusterctl.node.modules.administration import administer
from clusterctl.node.modules.file_writer import write_file
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.system_files import read

_FILE = "/etc/hostname"


@module(diff=True)
def hostname(task: Task, *, name: str, use: Literal["systemd", "debian"] | None = None) -> Result:
    """Set the node's name, now and for later boots. /etc/hosts is left alone.

    Where systemd is not running it writes /etc/hostname and tells the kernel; Ansible would fail. A name with other
    characters than letters, digits, `-`, `_` and `.` is refused, where systemd would drop them.
    """
    if not re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII):
        raise Failed(f"'{name}' cannot be a host's name: use up to 64 letters, digits, hyphens and dots")
    lasting = next((line.strip() for line in read(_FILE).splitlines() if not line.startswith("#")), "")
    old = next((each for each in (os.uname().nodename, lasting) if each != name), None)
    result: Result = {"changed": old is not None, "name": name}
    if old is not None:
        if use or systemd_is_running():
            administer(task, ["hostnamectl", "--pretty", "--static", "set-hostname", name])
            administer(task, ["hostnamectl", "--transient", "set-hostname", name])
        elif not task.check:
            write_file(task, Path(_FILE), f"{name}\n".encode(), unsafe_writes=True)  # A container has it mounted.
            socket.sethostname(name)
        if task.diff:
            result["diff"] = {"path": _FILE, "before": f"{old}\n", "after": f"{name}\n"}
    facts = {**host_names(os.uname().nodename), "hostname": name.partition(".")[0], "nodename": name}
    return {**result, "ansible_facts": {f"ansible_{key}": value for key, value in facts.items()}}
