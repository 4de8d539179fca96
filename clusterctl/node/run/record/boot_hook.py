"""What brings a run back when its node boots: a systemd user unit or a line of the login's crontab. It needs no root.

Each run has a hook of its own, which starts the role `boot` of the run's own node code.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import pwd
import re
import shlex
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator, TypedDict

from clusterctl.node.files import read_json, replacing, write_json
from clusterctl.node.mount_table import is_on_network
from clusterctl.node.refusal import Refusal, problem_of
from clusterctl.node.run.record import crontab, daemon, user_unit
from clusterctl.node.run.record.folder import RunFolder

if TYPE_CHECKING:
    from clusterctl.node.run.record.login_state import LoginState
    from clusterctl.node.tls import Credentials

# Not *.json, since those go into a run's archive, and this has the run's key.
_FILE = "boot_hook"
_FIRED = "boot_hook.fired"
# How long a disk or a home may take to be mounted.
MOUNT_SECONDS = 3600
# How long after a boot the runs that had slots or tickets are waited for.
RETURN_SECONDS = 120.0
_LOOPBACK_HOOKS = ".boot.d"


class QueuePlace(TypedDict):
    ticket: int
    since: int
    lease: str
    admission_controller_port: int


class Hook(TypedDict):
    kind: str  # systemd, cron or loopback
    first_attempt: int
    credentials: Credentials
    queue: QueuePlace | None  # While the run waits for slots.
    login: LoginState


def read(folder: RunFolder) -> Hook | None:
    hook: Hook | None = read_json(folder.path / _FILE)
    return hook


def exists(folder: RunFolder) -> bool:
    return os.path.exists(folder.path / _FILE)


def install(folder: RunFolder, credentials: Credentials, login: LoginState) -> None:
    """Raises a Refusal if no kind of hook would fire."""
    hook: Hook = {
        "kind": "",
        "first_attempt": folder.launched_spec()["first_attempt"],
        "credentials": credentials,
        "queue": None,
        "login": login,
    }
    problems = []
    with _locked(folder):
        for kind in _kinds():
            try:
                # First, so that `remove` finds whatever an interrupted launch leaves.
                _write(folder, {**hook, "kind": kind})
                return _INSTALL[kind](folder, command_for(folder))
            except (Refusal, OSError) as error:
                problems.append(problem_of(error))
                _remove(folder)
    raise _no_hook(problems)


def usable_kind() -> str:
    """The one that a launch would install. It changes nothing, and raises a Refusal if there is none."""
    problems = []
    for kind in _kinds():
        try:
            if kind == "cron":
                crontab.require_daemon()
                crontab.read()
            elif kind == "systemd":
                user_unit.require_usable()
            return kind
        except (Refusal, OSError) as error:
            problems.append(problem_of(error))
    raise _no_hook(problems)


def _kinds() -> list[str]:
    """Those to try, in order."""
    if not _is_accounts_home():
        if "CLUSTERCTL_LAB_NODE" in os.environ:
            return ["loopback"]
        problem = "HOME is not the account's own, so its crontab and systemd units are left alone"
        raise Refusal(problem, "Log in with the home that the account has.")
    # logind does not see what cron starts, so unless the login lingers, any logout removes the ranks' shared memory.
    # But a home on the network may not be mounted yet when systemd looks for its units.
    return ["cron", "systemd"] if is_on_network(str(Path.home())) else ["systemd", "cron"]


def _no_hook(problems: list[str]) -> Refusal:
    return Refusal(
        "; ".join(problems), "Run 'clusterctl bootstrap --tags base', or there: sudo loginctl enable-linger $USER"
    )


def _is_accounts_home() -> bool:
    try:
        return Path.home().samefile(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:
        return False
    except OSError:  # A service's account often has no home.
        return str(Path.home()) == pwd.getpwuid(os.getuid()).pw_dir


def keep_place(folder: RunFolder, place: QueuePlace) -> None:
    _set_place(folder, place)


def leave_queue(folder: RunFolder) -> None:
    _set_place(folder, None)


def _set_place(folder: RunFolder, place: QueuePlace | None) -> None:
    with _locked(folder):
        if hook := read(folder):
            _write(folder, {**hook, "queue": place})


def _write(folder: RunFolder, hook: Hook) -> None:
    with replacing(folder.path / _FILE, sync_folder=True) as file:
        file.write(json.dumps(hook).encode())


def remove(folder: RunFolder) -> None:
    """It never fails. A line that cannot be taken out of the crontab starts nothing, and goes with the next change."""
    if exists(folder):
        with contextlib.suppress(OSError), _locked(folder):
            _remove(folder)


def _remove(folder: RunFolder) -> None:
    if hook := read(folder):
        with contextlib.suppress(Refusal, OSError):
            _UNINSTALL[hook["kind"]](folder)
    for name in (_FILE, _FIRED):
        (folder.path / name).unlink(missing_ok=True)


@contextlib.contextmanager
def _locked(folder: RunFolder) -> Iterator[None]:
    """Against the login's other runs on this node."""
    with open(_state_folder(folder) / "boot_hooks.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _state_folder(folder: RunFolder) -> Path:
    return folder.path.parent.parent


def note_fired(folder: RunFolder) -> None:
    """By the monotonic clock, since the other one is often set just after a boot."""
    write_json(folder.path / _FIRED, time.monotonic())


def has_just_fired(folder: RunFolder) -> bool:
    fired = read_json(folder.path / _FIRED)
    return fired is not None and 0 <= time.monotonic() - fired < RETURN_SECONDS


def command_for(folder: RunFolder) -> str:
    """A line for sh. It waits for the run's folder and its Python, whose disks may be mounted late."""
    python, *flags, _, role, _ = daemon.role_argv(folder, "boot")
    code = f'"$d/{folder.code_file.name}"'
    return (
        f"p={shell_word(python)}; d={shell_word(str(folder.path))}; n=0; "
        f'until [ -x "$p" ] && [ -e {code} ] || [ $((n += 2)) -gt {MOUNT_SECONDS} ]; do sleep 2; done; '
        f'"$p" {" ".join(flags)} {code} {role} "$d" </dev/null >/dev/null 2>&1'
    )


def shell_word(text: str) -> str:
    """In printable ASCII and with no percent sign, at which cron would end the command."""
    pieces = re.split(rb"([^ -$&-\[\]-~]+)", os.fsencode(text))
    if len(pieces) > 1:
        spelled = "".join(
            "".join(f"\\{byte:03o}" for byte in piece) if index % 2 else piece.decode()
            for index, piece in enumerate(pieces)
        )
        return f'"$(printf {shlex.quote(spelled)})"'
    return shlex.quote(text)


def _edit_crontab(folder: RunFolder, command: str | None = None) -> None:
    """The lines of runs whose folders have been deleted by hand go too."""

    def is_wanted(run: str) -> bool:
        return run != folder.path.name and exists(RunFolder(folder.path.with_name(run)))

    crontab.edit(is_wanted, {folder.path.name: command} if command else {})


def _add_to_crontab(folder: RunFolder, command: str) -> None:
    crontab.require_daemon()
    _edit_crontab(folder, command)


def _unit_name(folder: RunFolder) -> str:
    return user_unit.name_for(folder.path.name, folder.launched_spec()["plan"]["node"])


def _add_unit(folder: RunFolder, command: str) -> None:
    user_unit.require_lingering(_state_folder(folder))
    user_unit.add(_unit_name(folder), command)


def _remove_unit(folder: RunFolder) -> None:
    user_unit.remove(_unit_name(folder))
    others = (read(RunFolder(path)) for path in folder.path.parent.iterdir() if path != folder.path)
    if not any(hook and hook["kind"] == "systemd" for hook in others):
        user_unit.undo_lingering(_state_folder(folder))


def _loopback_script(folder: RunFolder) -> Path:
    """A loopback lab node shares its account with the user. The lab runs these when it starts the node."""
    return Path.home() / _LOOPBACK_HOOKS / folder.path.name


def _add_loopback_script(folder: RunFolder, command: str) -> None:
    _loopback_script(folder).parent.mkdir(exist_ok=True)
    _loopback_script(folder).write_text(f"{command}\n")


_INSTALL = {"systemd": _add_unit, "cron": _add_to_crontab, "loopback": _add_loopback_script}
_UNINSTALL: dict[str, Any] = {
    "systemd": _remove_unit,
    "cron": _edit_crontab,
    "loopback": lambda folder: _loopback_script(folder).unlink(),
}
