"""What rpm's database holds, and whether a package is the one that a task names."""

from __future__ import annotations

import fnmatch
import re
from typing import NamedTuple

from clusterctl.node.modules.packages.programs import answer_of
from clusterctl.node.modules.packages.versions import compare_rpm
from clusterctl.node.modules.task import Task

QUERY_FORMAT = "%{name} %{epoch} %{version} %{release} %{arch}"
RELATION = re.compile(r"([^\s<>=]+)\s*([<>]=?|==?)\s*(\S+)")


class Rpm(NamedTuple):
    name: str
    epoch: str
    version: str
    release: str
    arch: str

    @classmethod
    def parse(cls, line: str) -> Rpm:
        name, epoch, version, release, arch = line.split()[:5]
        return cls(name, epoch if epoch.isdigit() else "", version, release, arch)

    @property
    def evr(self) -> str:
        return f"{self.epoch or 0}:{self.version}-{self.release}"

    def __str__(self) -> str:
        return f"{self.name}-{re.sub('^0:', '', self.evr)}.{self.arch}"

    def is_named(self, spec: str) -> bool:
        if relation := RELATION.fullmatch(spec):
            order = compare_rpm(self.evr, relation[3])
            return self.is_named(relation[1]) and ("=" if order == 0 else "<" if order < 0 else ">") in relation[2]
        stems = [f"{self.name}-{epoch}{self.version}" for epoch in ("", f"{self.epoch or 0}:")]
        forms = [self.name, *stems, *(f"{stem}-{self.release}" for stem in stems)]
        return any(fnmatch.fnmatchcase(form + arch, spec) for form in forms for arch in ("", f".{self.arch}"))

    def may_be_another_version_of(self, spec: str) -> bool:
        """Only dnf can be sure: cuda-toolkit-12-4 is a name, and not a version of cuda-toolkit."""
        return spec.startswith(self.name) and bool(re.match(r"-\d|\s*[<>=]", spec[len(self.name) :]))

    def is_newer_than(self, other: Rpm) -> bool:
        return self.name == other.name and compare_rpm(self.evr, other.evr) > 0


def installed_rpms(task: Task) -> list[Rpm]:
    return sorted(map(Rpm.parse, answer_of(task, ["rpm", "-qa", "--qf", QUERY_FORMAT + "\\n"]).splitlines()))


def rpm_in_file(task: Task, path: str) -> Rpm:
    return Rpm.parse(answer_of(task, ["rpm", "-qp", "--nosignature", "--qf", QUERY_FORMAT, path]))


def is_provided(task: Task, capability: str) -> bool:
    return task.ask(["rpm", "-q", "--whatprovides", capability]).returncode == 0
