from __future__ import annotations

import os
import subprocess
from typing import Literal

from clusterctl.node.modules.administration import complaint, program
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

State = Literal["started", "stopped", "restarted", "reloaded"]
Scope = Literal["system", "user", "global"]


@module(aliases={"service": "name", "unit": "name", "daemon-reload": "daemon_reload", "daemon-reexec": "daemon_reexec"})
def systemd(
    task: Task,
    *,
    name: str | None = None,
    state: State | None = None,
    enabled: bool | None = None,
    masked: bool | None = None,
    daemon_reload: bool = False,
    daemon_reexec: bool = False,
    scope: Scope = "system",
    no_block: bool = False,
    force: bool = False,
) -> Result:
    """Start, stop, enable or mask a systemd unit. Also named `systemd_service`."""
    if not name and (state, enabled, masked) != (None, None, None):
        raise Failed("'state', 'enabled' and 'masked' need 'name'")
    if name and set(name) & set("*?["):
        raise Failed(f"'{name}' is a pattern: name one unit, or use a loop")
    systemctl = _Systemctl(task, [f"--{scope}", *["--no-block"] * no_block, *["--force"] * force])
    for command in ["daemon-reload"] * daemon_reload + ["daemon-reexec"] * daemon_reexec:
        systemctl.do(command)
    result: Result = {"changed": False, "name": name, "status": {}}
    if not name:
        return result

    shown = systemctl.ask("show", name)
    status = result["status"] = parse_properties(shown.stdout)
    # With no manager to ask, as for a template or in an image that is being built, the unit's file still tells.
    file_state = systemctl.ask("is-enabled", name) if not status or (enabled, masked) != (None, None) else None
    if not status and not (file_state and file_state.stdout.strip()):
        raise Failed(complaint(shown), rc=shown.returncode, stdout=shown.stdout, stderr=shown.stderr)
    load_state = status.get("LoadState")
    if "LoadError" in status and load_state not in ("not-found", "masked"):
        raise Failed(f"systemd cannot load {name}: {status['LoadError']}")

    if file_state and masked not in (None, file_state.stdout.strip() == "masked"):
        systemctl.do("mask" if masked else "unmask", name)
        file_state = systemctl.ask("is-enabled", name)
        result["changed"] = True
    if load_state == "not-found" and (state, enabled) != (None, None) and not os.path.exists(f"/etc/init.d/{name}"):
        # These are Ansible's words, because playbooks look for them in `failed_when`.
        raise Failed(f"Could not find the requested service {name}: install it, or use 'daemon_reload' if it is new")
    if file_state and enabled is not None:
        lasting = file_state.stdout.strip() not in ("enabled-runtime", "indirect", "alias")
        if enabled != (file_state.returncode == 0 and lasting):
            systemctl.do("enable" if enabled else "disable", name)
            result["changed"] = True
        result["enabled"] = enabled
    if state:
        if "ActiveState" not in status:
            raise Failed(f"systemd cannot say whether {name} is running: {shown.stderr.strip()}", status=status)
        if action := action_for(state, status["ActiveState"]):
            systemctl.do(action, name)
            result["changed"] = True
        result["state"] = "stopped" if state == "stopped" else "started"
    return result


def action_for(state: State, active_state: str) -> str | None:
    running = active_state in ("active", "activating")
    if state == "stopped":
        return "stop" if running or active_state == "deactivating" else None
    return {"restarted": "restart", "reloaded": "reload"}.get(state) if running else "start"


def parse_properties(text: str) -> dict[str, str]:
    """A command, which is in braces, can run over several lines."""
    properties: dict[str, str] = {}
    unfinished = None
    for line in text.split("\n"):
        if unfinished:
            name = unfinished
            properties[name] += f"\n{line}"
        else:
            name, equals, value = line.partition("=")
            if not equals:
                continue
            properties[name] = value
        is_command = name.startswith("Exec") and properties[name].startswith("{")
        unfinished = name if is_command and not line.rstrip().endswith("}") else None
    return {name: value.strip() for name, value in properties.items()}


class _Systemctl:
    def __init__(self, task: Task, options: list[str]) -> None:
        self._task = task
        self._start = [program(task, "systemctl"), *options]
        # sudo drops it, and a user's own manager is found by it.
        self._runtime = os.environ.get("XDG_RUNTIME_DIR", f"/run/user/{os.geteuid()}")

    def ask(self, command: str, unit: str) -> subprocess.CompletedProcess[str]:
        return self._task.ask([*self._start, command, "--", unit], XDG_RUNTIME_DIR=self._runtime)

    def do(self, command: str, *unit: str) -> None:
        if not self._task.check:
            done = self._task.run([*self._start, command, "--", *unit], XDG_RUNTIME_DIR=self._runtime)
            if done.returncode != 0:
                raise Failed(f"cannot {' '.join([command, *unit])}: {complaint(done)}")
