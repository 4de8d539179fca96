"""Which packages apt-get has to be told about, given what a task names and what is installed."""

from __future__ import annotations

import fnmatch
import functools
import re
from typing import Iterable, NamedTuple

from clusterctl.node.modules.packages.debian.dpkg import Database
from clusterctl.node.modules.packages.versions import compare_debian
from clusterctl.node.modules.task import Failed

_WANTED = re.compile(r"([\w*?\[][\w.+:*?!\[\]-]*)(?:(>?=)([\w.+:~*?!\[\]-]+))?", re.ASCII)


class Wanted(NamedTuple):
    name: str
    relation: str = ""
    version: str = ""

    @classmethod
    def parse(cls, text: str) -> Wanted:
        if not (match := _WANTED.fullmatch(text.strip())):
            raise Failed(f"'{text}' is not a package: write name, name=version or name>=version")
        return cls(*match.groups(""))

    @property
    def is_wildcard(self) -> bool:
        return any(character in self.name for character in "*?[")

    def accepts(self, version: str | None) -> bool:
        if version is None or not self.relation:
            return version is not None
        if self.relation == ">=":
            return compare_debian(version, self.version) >= 0
        return fnmatch.fnmatchcase(version, self.version)

    def among(self, names: Iterable[str]) -> list[Wanted]:
        """A wildcard takes packages of another architecture only if it has a colon itself."""
        eligible = (name for name in names if ":" in self.name or ":" not in name)
        return [self._replace(name=name) for name in sorted(fnmatch.filter(eligible, self.name))]


class Offer(NamedTuple):
    """A virtual package has no versions."""

    candidate: str | None
    versions: list[str]


class NoSuchVersion(Failed):
    pass


def parse_policy(listing: str) -> dict[str, Offer]:
    """The output of `apt-cache policy NAME...`."""
    offers = {}
    for name, body in re.findall(r"^(\S+):\n((?: .*\n)*)", listing, re.MULTILINE):
        candidate = re.search(r"^  Candidate: ([^(\s]\S*)", body, re.MULTILINE)
        versions = re.findall(r"^ (?:\*\*\*|   ) (\S+) -?\d+", body, re.MULTILINE)
        offers[name] = Offer(candidate[1] if candidate else None, versions)
    return offers


def to_install(wanted: Wanted, offers: dict[str, Offer], database: Database, latest: bool) -> list[str]:
    """Arguments for `apt-get install`. Only exact names get there: it would take an unknown one for a pattern."""
    offer = offers.get(wanted.name)
    if offer is None:
        raise Failed(f"apt knows no package '{wanted.name}': check the name, or add 'update_cache: true'")
    if not offer.versions and not wanted.relation:
        providers = database.providers_of(wanted.name)
        stale = (each for name in providers if latest for each in to_install(Wanted(name), offers, database, latest))
        return [*stale] if providers else [wanted.name]
    installed = database.installed_version(wanted.name)
    if not wanted.relation:
        return [] if installed and offer.candidate in (installed, None) else [wanted.name]
    fitting = [each for each in offer.versions if wanted.accepts(each)]
    if not fitting:
        there = ", ".join(offer.versions[:10]) or "none"
        raise NoSuchVersion(f"no version fits '{''.join(wanted)}'; apt has {there}")
    highest = max(fitting, key=functools.cmp_to_key(compare_debian))
    best = offer.candidate if wanted.relation == ">=" and offer.candidate in fitting else highest
    return [] if best == installed else [f"{wanted.name}={best}"]


def to_remove(wanted: Wanted, database: Database, purge: bool) -> list[str]:
    each_one = wanted.among(map(database.name_of, database.packages)) if wanted.is_wildcard else [wanted]
    found = filter(None, (database.get(each.name) for each in each_one))
    return [
        database.name_of(package)
        for package in found
        if (package.has_files or (purge and package.status == "config-files")) and wanted.accepts(package.version)
    ]
