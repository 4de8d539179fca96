"""What dpkg's database holds."""

from __future__ import annotations

from typing import NamedTuple

from clusterctl.node.modules.packages.programs import answer_of
from clusterctl.node.modules.task import Task

_FIELDS = ("Package", "Architecture", "Version", "db:Status-Want", "db:Status-Status", "Section", "Provides")


class Package(NamedTuple):
    name: str
    architecture: str
    version: str
    selection: str
    status: str
    section: str
    provides: str

    @property
    def is_installed(self) -> bool:
        return self.status in ("installed", "triggers-awaited", "triggers-pending")

    @property
    def has_files(self) -> bool:
        """Also one that was left half-way."""
        return self.status not in ("not-installed", "config-files")


class Database:
    def __init__(self, packages: list[Package]) -> None:
        self.packages = packages
        self.native = next((each.architecture for each in packages if each.name == "dpkg"), "")
        self._by_name = {self.name_of(each): each for each in packages}

    @classmethod
    def read(cls, task: Task) -> Database:
        listing = answer_of(task, ["dpkg-query", "-W", "-f", "\\t".join(f"${{{each}}}" for each in _FIELDS) + "\\n"])
        return cls([Package(*line.split("\t")) for line in listing.splitlines()])

    def name_of(self, package: Package) -> str:
        return self.shortest(f"{package.name}:{package.architecture}")

    def shortest(self, name: str) -> str:
        """As apt writes it: with an architecture only if that is a foreign one."""
        bare, _, architecture = name.partition(":")
        return bare if architecture in ("", "all", "any", "native", self.native) else name

    def get(self, name: str) -> Package | None:
        return self._by_name.get(self.shortest(name))

    def installed_version(self, name: str) -> str | None:
        package = self.get(name)
        return package.version if package and package.is_installed else None

    def providers_of(self, name: str) -> list[str]:
        likely = (each for each in self.packages if name in each.provides and each.is_installed)
        return [self.name_of(each) for each in likely if name in each.provides.replace(",", " ").split()]
