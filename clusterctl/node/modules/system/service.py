from __future__ import annotations

import contextlib
import glob
import os
import time
from typing import Literal

from clusterctl.node.facts.distribution import systemd_is_running
from clusterctl.node.modules.administration import administer, find_program
from clusterctl.node.modules.command_lines import words_of
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.system.systemd import Scope, State, action_for, systemd
from clusterctl.node.modules.task import Failed, Result, Task
from clusterctl.node.system_files import names_in, read


@module(aliases={"args": "arguments", "daemon-reload": "daemon_reload", "daemon-reexec": "daemon_reexec"})
def service(
    task: Task,
    *,
    name: str,
    state: State | None = None,
    enabled: bool | None = None,
    use: Literal["auto", "systemd", "systemd_service", "service"] = "auto",
    arguments: str = "",
    pattern: str | None = None,
    sleep: int | None = None,
    masked: bool | None = None,
    daemon_reload: bool = False,
    daemon_reexec: bool = False,
    scope: Scope = "system",
    no_block: bool = False,
) -> Result:
    """Start, stop or enable a service: through systemd where that runs, and else through its script in /etc/init.d.

    Scripts are also used where systemd is installed but not running, and the result is then as with Ansible's
    `use: service`. OpenRC and Upstart are not supported. Enabling with chkconfig has not met the real thing.
    """
    if use.startswith("systemd") or systemd_is_running():
        result = systemd(
            task,
            name=name,
            state=state,
            enabled=enabled,
            masked=masked,
            daemon_reload=daemon_reload,
            daemon_reexec=daemon_reexec,
            scope=scope,
            no_block=no_block,
        )
        for parameter, value in {"arguments": arguments, "pattern": pattern, "sleep": sleep}.items():
            if value:
                result.setdefault("warnings", []).append(f"'{parameter}' has no effect under systemd")
        return result
    if masked is not None or daemon_reload or daemon_reexec or no_block or scope != "system":
        raise Failed("systemd is not running, and 'masked', 'daemon_*', 'scope' and 'no_block' need it")
    if state is None and enabled is None:
        raise Failed("give 'state' or 'enabled'")
    if "/" in name or not os.path.isfile(f"/etc/init.d/{name}"):
        raise Failed(f"Could not find the requested service {name}: systemd is not running, and /etc/init.d lacks it")
    script = _Script(task, name, words_of(arguments, "'arguments'"))

    result = {"changed": False, "name": name}
    if enabled is not None:
        result.update(changed=script.set_enabled(enabled), enabled=enabled)
    if state:
        running = _is_in_a_command_line(pattern) if pattern else script.is_running()
        if state == "restarted":
            with contextlib.suppress(Failed):
                script.do("stop")
            time.sleep(0 if task.check else max(sleep or 0, 0))
        if action := "start" if state == "restarted" else action_for(state, "active" if running else "inactive"):
            script.do(action)
            result["changed"] = True
        result["state"] = "stopped" if state == "stopped" else "started"
    return {"changed": True} if task.check and result["changed"] else result


class _Script:
    def __init__(self, task: Task, name: str, arguments: list[str]) -> None:
        self._task = task
        self._name = name
        self._arguments = arguments
        # `service` gives the script a clean environment.
        wrapper = find_program(task, "service")
        self._start = [wrapper, name] if wrapper and not name.startswith("-") else [f"/etc/init.d/{name}"]

    def is_running(self) -> bool:
        return self._task.ask([*self._start, "status", *self._arguments]).returncode == 0

    def do(self, action: str) -> None:
        administer(self._task, [*self._start, action, *self._arguments])

    def set_enabled(self, enabled: bool) -> bool:
        """Whether that is a change."""

        def has_links(kind: str) -> bool:
            return bool(glob.glob(f"/etc/rc?.d/{kind}[0-9][0-9]{glob.escape(self._name)}"))

        if has_links("S") == enabled:
            return False
        if find_program(self._task, "update-rc.d"):
            if enabled and not has_links("K"):
                administer(self._task, ["update-rc.d", self._name, "defaults"])
            administer(self._task, ["update-rc.d", self._name, "enable" if enabled else "disable"])
        else:
            administer(self._task, ["chkconfig", self._name, "on" if enabled else "off"])
        return True


def _is_in_a_command_line(text: str) -> bool:
    lines = (read(f"/proc/{process}/cmdline") for process in names_in("/proc") if process.isdigit())
    return any(text in line.replace("\0", " ") for line in lines)
