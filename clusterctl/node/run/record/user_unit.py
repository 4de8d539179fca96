"""Units that the login's own systemd starts at boot, which it does only for a login that lingers."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pwd
import shutil
from pathlib import Path

from clusterctl.node.deadlines import ProgramResult, last_line, run_within, wait_until
from clusterctl.node.files import read_json, replace_with_link, replacing, sync, write_json
from clusterctl.node.mount_table import is_on_network
from clusterctl.node.refusal import Refusal
from clusterctl.node.system_files import read

_WANTS = "default.target.wants"
_LINGER_NOTE = "linger.json"
_SECONDS = 10
_MAY_NOT_LINGER = "this login does not linger, and may not turn that on"
# It stays active for as long as any of its processes lives, and so they get SIGTERM at a shutdown.
_UNIT = """\
[Unit]
Description=Rejoin a clusterctl run
{condition}
[Service]
Type=forking
GuessMainPID=no
ExecStart=/bin/sh -c "({command}) &"
TasksMax=infinity
OOMPolicy=continue

[Install]
WantedBy=default.target
"""


def _linger_file() -> Path:
    return Path("/var/lib/systemd/linger", pwd.getpwuid(os.getuid()).pw_name)


def lingers() -> bool:
    return os.path.exists(_linger_file())


def _require_systemd() -> None:
    if not os.path.isdir("/run/systemd/system"):
        raise Refusal("systemd is not running")


def _require_manager() -> None:
    """A system may have none, such as a Debian without libpam-systemd."""
    if not wait_until(lambda: os.path.isdir(f"/run/user/{os.getuid()}/systemd"), _SECONDS / 3):
        raise Refusal("systemd starts no manager for this login")


def require_usable() -> None:
    """As `require_lingering`, but it only looks."""
    _require_systemd()
    if not lingers() and os.getuid():
        asking = ["pkcheck", "--action-id", "org.freedesktop.login1.set-self-linger", "--process", str(os.getpid())]
        if not shutil.which("pkcheck") or run_within(asking, _SECONDS).status:
            raise Refusal(_MAY_NOT_LINGER)
    _require_manager()


def require_lingering(state_folder: Path) -> None:
    """Most systems that have polkit let a login turn it on for itself."""
    _require_systemd()
    if not lingers():
        done = _loginctl("enable-linger")
        if not lingers():
            raise Refusal(f"{_MAY_NOT_LINGER}: {last_line(done.err)}")
        write_json(state_folder / _LINGER_NOTE, {"enabled": _linger_file().stat().st_mtime_ns})
    _require_manager()


def undo_lingering(state_folder: Path) -> None:
    """Only if we turned it on, and nobody has asked for it since, which renews the file's time."""
    if note := read_json(state_folder / _LINGER_NOTE):
        if lingers() and _linger_file().stat().st_mtime_ns == note["enabled"]:
            _loginctl("disable-linger")
        (state_folder / _LINGER_NOTE).unlink()


def _loginctl(verb: str) -> ProgramResult:
    return run_within(["loginctl", "--no-ask-password", verb, str(os.getuid())], _SECONDS)


def name_for(run: str, node: str) -> str:
    """Nodes may share a home."""
    return f"clusterctl-{run}-{hashlib.sha256(os.fsencode(node)).hexdigest()[:8]}.service"


def _folder() -> Path:
    """The manager does not see an XDG_CONFIG_HOME that a shell sets."""
    return Path.home() / ".config" / "systemd" / "user"


def add(name: str, command: str) -> None:
    """The manager need not be told, since it reads its units anew at boot."""
    wants = _folder() / _WANTS
    wants.mkdir(parents=True, exist_ok=True)
    machine = read("/etc/machine-id") if is_on_network(str(wants)) else ""
    for special, escaped in (("\\", "\\\\"), ('"', '\\"'), ("$", "$$"), ("%", "%%")):
        command = command.replace(special, escaped)
    with replacing(_folder() / name, 0o644, sync_folder=True) as file:
        file.write(_UNIT.format(condition=f"ConditionHost={machine}\n" if machine else "", command=command).encode())
    replace_with_link(wants / name, f"../{name}")
    sync(wants)


def remove(name: str) -> None:
    wants = _folder() / _WANTS
    for path in (wants / name, _folder() / name):
        path.unlink(missing_ok=True)
    if not is_on_network(str(wants)):  # Another node may be about to write there.
        with contextlib.suppress(OSError):
            for empty in (wants, _folder(), _folder().parent):
                empty.rmdir()
