"""Running apt-get, and reading what it says it did."""

from __future__ import annotations

import contextlib
import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from clusterctl.node.modules.administration import complaint
from clusterctl.node.modules.attributes import Attributes
from clusterctl.node.modules.file_writer import write_file
from clusterctl.node.modules.packages.locks import run_when_unlocked
from clusterctl.node.modules.packages.programs import in_english
from clusterctl.node.modules.task import Failed, Result, Task

DPKG_LOCKS = ("/var/lib/dpkg/lock-frontend", "/var/lib/dpkg/lock")
_ARCHIVES_LOCK = "/var/cache/apt/archives/lock"
_LISTS_LOCK = "/var/lib/apt/lists/lock"
_LOCKS = {"update": (_LISTS_LOCK,), "clean": (_ARCHIVES_LOCK, _LISTS_LOCK), "autoclean": (_ARCHIVES_LOCK,)}
_UNATTENDED = {"DEBIAN_FRONTEND": "noninteractive", "DEBIAN_PRIORITY": "critical"}
_SUMMARY = re.compile(r"^\d+ upgraded, \d+ newly installed, .*", re.MULTILINE)
_POLICY = Path("/usr/sbin/policy-rc.d")
_POLICY_SET_ASIDE = Path("/usr/sbin/policy-rc.d.clusterctl")
_OUR_POLICY = b"#!/bin/sh\n# Written by clusterctl, for as long as one task runs.\n"


@dataclass(frozen=True)
class AptGet:
    task: Task
    lock_timeout: int = 60
    options: tuple[str, ...] = ()
    policy_rc_d: int | None = None

    def change(self, command: str, *arguments: str) -> Result:
        """In check mode it is simulated."""
        done = self._run(command, *self.options, *arguments)
        output = {"stdout": done.stdout, "stderr": done.stderr}
        if done.returncode != 0:
            raise Failed(_explained(done), rc=done.returncode, **output)
        result: Result = {"changed": reports_change(done.stdout), **output}
        if self.task.diff and result["changed"]:
            result["diff"] = {"path": "packages", "before": "", "after": plan_in(done.stdout)}
        return result

    def update(self, attempts: int, longest_delay: int) -> None:
        for attempt in range(max(attempts, 1)):
            if attempt:
                delay = min(2 ** (attempt - 1), longest_delay)
                self.task.say(f"apt-get update failed; trying again in {delay} s")
                time.sleep(max(delay, 0))
            done = self._run("update")
            # apt-get only warns of a mirror that it cannot reach.
            if done.returncode == 0 and "Some index files failed to download" not in done.stderr:
                return
            if "Permission denied" in done.stderr:
                break
        output = _explained(done).partition("\n")[2]
        raise Failed(f"cannot update apt's lists of packages\n{output}")

    def _run(self, command: str, *arguments: str) -> subprocess.CompletedProcess[str]:
        argv = ["apt-get", "-q", "-y", *(["--simulate"] if self.task.check else []), command, *arguments]

        def run() -> subprocess.CompletedProcess[str]:
            with _policy(self.task, self.policy_rc_d):
                return in_english(self.task).run(argv, None, None, **_UNATTENDED)

        locks = () if self.task.check else _LOCKS.get(command, (*DPKG_LOCKS, _ARCHIVES_LOCK))
        return run_when_unlocked(self.task, locks, self.lock_timeout, run, was_locked_out)


def was_locked_out(done: subprocess.CompletedProcess[str]) -> bool:
    return "Could not get lock" in done.stderr or "locked by another process" in done.stderr


def reports_change(output: str) -> bool:
    if summary := _SUMMARY.search(output):
        return bool(re.search(r"\b[1-9]\d* (?!not upgraded)", summary[0])) or "not fully installed" in output
    return bool(re.search("^Del ", output, re.MULTILINE))


def plan_in(output: str) -> str:
    """The lists of packages that come before the work."""
    lists = re.findall(r"^The following .*\n(?:  .*\n)+|^Del .*\n", output, re.MULTILINE)
    return "".join([*lists, *(f"{line}\n" for line in _SUMMARY.findall(output))])


def has_lists() -> bool:
    return any(Path("/var/lib/apt/lists").glob("*Packages*"))


def lists_updated_at() -> float:
    for path in ("/var/lib/apt/periodic/update-success-stamp", "/var/lib/apt/lists"):
        with contextlib.suppress(OSError):
            return os.stat(path).st_mtime
    return 0


def _explained(done: subprocess.CompletedProcess[str]) -> str:
    unmet = re.search(r"^The following packages have unmet dependencies:\n( .*\n)+", done.stdout, re.MULTILINE)
    needs_root = os.geteuid() != 0 and "Permission denied" in done.stderr
    extra = "\nThis needs root: add 'become: true'" if needs_root else f"\n{unmet[0].rstrip()}" if unmet else ""
    return complaint(done) + extra


@contextlib.contextmanager
def _policy(task: Task, status: int | None) -> Iterator[None]:
    """What a power cut left of an earlier one is recognised, and put right afterwards."""
    if status is None or task.check:
        yield
        return
    if os.path.lexists(_POLICY) and not (_POLICY.is_file() and _POLICY.read_bytes().startswith(_OUR_POLICY)):
        _POLICY.rename(_POLICY_SET_ASIDE)
    try:
        write_file(task, _POLICY, _OUR_POLICY + b"exit %d\n" % status, Attributes(0o755, None, None))
        yield
    finally:
        if os.path.lexists(_POLICY_SET_ASIDE):
            _POLICY_SET_ASIDE.replace(_POLICY)
        else:
            _POLICY.unlink(missing_ok=True)
