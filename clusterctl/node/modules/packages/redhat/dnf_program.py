"""Running dnf 4 or dnf 5, and reading what it would do."""

from __future__ import annotations

import os
import re
import subprocess
from dataclasses import dataclass

from clusterctl.node.modules.administration import checked, complaint, find_program
from clusterctl.node.modules.packages.locks import run_when_unlocked
from clusterctl.node.modules.packages.programs import in_english
from clusterctl.node.modules.packages.redhat.rpm import QUERY_FORMAT, RELATION, Rpm, installed_rpms
from clusterctl.node.modules.task import Failed, Task

_LOCKS = (
    "/var/lib/dnf/rpmdb_lock.pid",
    "/var/cache/dnf/metadata_lock.pid",
    "/var/cache/dnf/download_lock.pid",
    "/run/dnf/rpmtransaction.lock",
    "/var/lib/rpm/.rpm.lock",
)
_LOCKED_OUT = 200
_SECTION = re.compile(r"^(Installing|Upgrading|Downgrading|Removing)\b.*:\n((?: .*\n)+)", re.MULTILINE)
# dnf 4 breaks a row after a long name.
_ROW = re.compile(r"^ (\S+)\s+(\w+)\s+(?:(\d+):)?([^\s-]+)-(\S+)\s", re.MULTILINE)


def find_dnf(task: Task, backend: str) -> tuple[str, bool]:
    """The program, and whether it is dnf 5."""
    names = {"dnf5": ["dnf5"], "dnf4": ["dnf4", "dnf-3", "dnf"], "yum4": ["dnf4", "dnf-3", "dnf"]}
    for name in names.get(backend, ["dnf", "dnf5"]):
        if program := find_program(task, name):
            return program, os.path.basename(os.path.realpath(program)) == "dnf5"
    raise Failed(f"this node has no {'dnf5' if backend == 'dnf5' else 'dnf'}: is the task meant for another system?")


@dataclass(frozen=True)
class Dnf:
    task: Task
    program: str
    is_dnf5: bool
    options: list[str]
    lock_timeout: int

    def change(self, commands: list[list[str]], before: list[Rpm]) -> tuple[list[Rpm], list[Rpm]]:
        """What was installed and removed."""
        outputs = [self._transact(command) for command in commands]
        if self.task.check or not commands:
            return planned_in("".join(outputs), before)
        after = {each for each in installed_rpms(self.task) if each.name != "gpg-pubkey"}
        removed = {each for each in before if each.name != "gpg-pubkey"} - after
        return sorted(after - set(before)), sorted(removed)

    def ask(self, *arguments: str) -> str:
        return checked(self._run(["-q", "-y", *arguments], watched=False), rc=1, results=[])

    def query(self, *arguments: str) -> list[tuple[Rpm, str]]:
        """Each package with its repository."""
        lines = self.ask("repoquery", "--qf", QUERY_FORMAT + " %{repoid}\n", *arguments).splitlines()
        return [(Rpm.parse(line), line.split()[5]) for line in lines if len(line.split()) == 6]

    def offers(self, spec: str) -> list[Rpm]:
        relation = RELATION.fullmatch(spec)
        return [
            each for each, _ in self.query(relation[1] if relation else spec) if not relation or each.is_named(spec)
        ]

    def _transact(self, command: list[str]) -> str:
        done = self._run(["--assumeno" if self.task.check else "-y", *command], watched=True)
        if done.returncode == 0 or (self.task.check and "Operation aborted" in done.stderr):
            return done.stdout
        unknown = re.findall(r"^No match for argument: (.*)", done.stdout + done.stderr, re.MULTILINE)
        failures = [f"No package {each} available." for each in unknown]
        raise Failed(complaint(done), rc=1, results=[], failures=failures)

    def _run(self, arguments: list[str], watched: bool) -> subprocess.CompletedProcess[str]:
        # Left to itself, dnf 4 waits for ever.
        argv = [self.program, *self.options, *["--setopt=exit_on_lock=True"] * (not self.is_dnf5), *arguments]
        start = in_english(self.task).run if watched else self.task.ask
        return run_when_unlocked(
            self.task,
            _LOCKS,
            self.lock_timeout,
            lambda: start(argv),
            lambda done: done.returncode == _LOCKED_OUT or "Failed to obtain rpm transaction lock" in done.stderr,
        )


def planned_in(output: str, installed: list[Rpm]) -> tuple[list[Rpm], list[Rpm]]:
    """What dnf's table says would be installed and removed."""
    coming: list[Rpm] = []
    going: list[Rpm] = []
    for verb, rows in _SECTION.findall(output):
        packages = [
            Rpm(name, epoch, version, release, arch) for name, arch, epoch, version, release in _ROW.findall(rows)
        ]
        (going if verb == "Removing" else coming).extend(packages)
        if verb in ("Upgrading", "Downgrading"):
            going += [old for old in installed if any((old.name, old.arch) == (new.name, new.arch) for new in packages)]
    return sorted(set(coming)), sorted(set(going))
