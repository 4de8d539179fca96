"""The `@reboot` lines that runs have in the login's crontab. Every other byte of it stays as it is."""

from __future__ import annotations

import glob
import os
import re
import shutil
import subprocess
import tempfile
from typing import Callable, Mapping

from clusterctl.node.deadlines import last_line
from clusterctl.node.refusal import Refusal

_OURS = re.compile(rb"^@reboot .* # clusterctl run ([\w.-]+)\n", re.MULTILINE)
# As Vixie's cron and cronie say it, and BusyBox.
_NONE_YET = re.compile(rb"no crontab for|can't open '[^']*': No such file")
_PID_FILES = ("/run/crond.pid", "/run/cron.pid", "/var/run/crond.pid")
_SECONDS = 20


def require_daemon() -> None:
    """A container often has the program and no daemon."""
    if not shutil.which("crontab"):
        raise Refusal("cron is not installed")
    if not any(map(os.path.exists, _PID_FILES)):
        raise Refusal("cron is not running")
    if os.path.isdir("/run/systemd/system") and not glob.glob("/etc/systemd/system/*.wants/cron*.service"):
        raise Refusal("cron is not started at boot")


def edited(table: bytes, is_wanted: Callable[[str], bool], added: Mapping[str, str]) -> bytes:
    """`added` has a command for each new run. They come first, where no SHELL= of the user's applies to them."""
    kept = _OURS.sub(lambda line: line[0] if is_wanted(line[1].decode()) else b"", table)
    return "".join(f"@reboot {command} # clusterctl run {run}\n" for run, command in added.items()).encode() + kept


def read() -> bytes:
    """Raises a Refusal for a login that cron.allow or cron.deny keeps out."""
    listed = _crontab("-l")
    if listed.returncode and not _NONE_YET.search(listed.stderr):
        raise _refusal(listed)
    return b"" if listed.returncode else listed.stdout


def edit(is_wanted: Callable[[str], bool], added: Mapping[str, str]) -> None:
    before = read()
    if (after := edited(before, is_wanted, added)) != before:
        done = _crontab("-", after) if after else _crontab("-r")
        if done.returncode:
            raise _refusal(done)


def _crontab(argument: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    # cronie would replace the backup that it keeps of the user's last edit.
    with tempfile.TemporaryDirectory() as cache:
        env = {"PATH": os.environ.get("PATH", os.defpath), "LC_ALL": "C", "XDG_CACHE_HOME": cache}
        try:
            return subprocess.run(
                ["crontab", argument], input=given, capture_output=True, env=env, cwd="/", timeout=_SECONDS
            )
        except subprocess.TimeoutExpired:
            raise Refusal(f"crontab did not answer within {_SECONDS} s") from None


def _refusal(done: subprocess.CompletedProcess[bytes]) -> Refusal:
    said = (done.stderr or done.stdout).decode(errors="replace").strip()
    return Refusal(f"crontab refuses: {last_line(said.splitlines()[0]) if said else done.returncode}")
