from __future__ import annotations

import re

from clusterctl.node.facts.distribution import systemd_is_running
from clusterctl.node.modules.administration import checked, find_program, program
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result, Task

_TROUBLES = ("not-found", "masked", "failed")


@module()
def service_facts(task: Task) -> Result:
    """List systemd's services and Debian's init scripts, as the fact `services`.

    Scripts that only chkconfig, OpenRC or Upstart knows are not listed.
    """
    services = {**_scripts(task), **(_units(task) if systemd_is_running() else {})}
    if not services:
        return {"skipped": True, "msg": "found no services"}
    return {"ansible_facts": {"services": services}}


def _scripts(task: Task) -> Result:
    wrapper = find_program(task, "service")
    if not wrapper or find_program(task, "chkconfig"):
        return {}
    listing = task.ask([wrapper, "--status-all"]).stdout
    return {
        name: {"name": name, "source": "sysv", "state": "running" if sign == "+" else "stopped"}
        for sign, name in re.findall(r"^ *\[ ([+-]) \] +(.+)$", listing, re.MULTILINE)
    }


def _units(task: Task) -> Result:
    systemctl = program(task, "systemctl")

    def rows(command: str) -> list[list[str]]:
        done = task.ask([systemctl, command, "--type=service", "--all", "--plain", "--full", "--no-legend"])
        return [words for words in map(str.split, checked(done).splitlines()) if len(words) > 1]

    states, statuses = {}, {}
    for name, loaded, active, detail, *_ in rows("list-units"):
        states[name] = "running" if detail == "running" else "stopped"
        statuses[name] = loaded if loaded in _TROUBLES else active
    for name, status, *_ in rows("list-unit-files"):
        if statuses.get(name) not in _TROUBLES:
            statuses[name] = status
    if unloaded := [name for name in statuses if name not in states and "@." not in name]:
        states.update(zip(unloaded, task.ask([systemctl, "is-active", "--", *unloaded]).stdout.split()))
    return {
        name: {"name": name, "source": "systemd", "state": states.get(name, "unknown"), "status": status}
        for name, status in statuses.items()
    }
