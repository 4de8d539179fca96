"""Installing and removing Debian packages by name or from files."""

from __future__ import annotations

import contextlib
import re
from pathlib import Path

from clusterctl.node.modules.packages.debian.apt_choice import Wanted, parse_policy, to_install, to_remove
from clusterctl.node.modules.packages.debian.apt_get import AptGet
from clusterctl.node.modules.packages.debian.dpkg import Database
from clusterctl.node.modules.packages.programs import answer_of, local_package, scratch_folder
from clusterctl.node.modules.packages.versions import compare_debian
from clusterctl.node.modules.task import Failed, Result, Task

_MARKS = Path("/var/lib/apt/extended_states")


def install(apt_get: AptGet, names: list[Wanted], state: str, only_upgrade: bool, release: list[str]) -> Result:
    task, latest = apt_get.task, state == "latest"
    database = Database.read(task)
    wanted = [each._replace(name=database.shortest(each.name)) for each in _expanded(task, names)]
    pending = [each for each in wanted if latest or not each.accepts(database.installed_version(each.name))]
    arguments = []
    if pending:
        asked = [name for each in pending for name in (each.name, *database.providers_of(each.name))]
        offers = parse_policy(answer_of(task, ["apt-cache", *release, "policy", *asked]))
        for each in pending:
            if database.installed_version(each.name) or not only_upgrade or each.name not in offers:
                arguments += to_install(each, offers, database, latest)
    flags = ["--only-upgrade"] * only_upgrade + ["--fix-broken"] * (state == "fixed")
    result = apt_get.change("install", *flags, *arguments) if arguments else {"changed": False}
    _keep_from_autoremove(task, [each.name for each in wanted if database.installed_version(each.name)])
    return result


def install_build_dependencies(apt_get: AptGet, names: list[Wanted]) -> Result:
    sources = ["".join(each) for each in _expanded(apt_get.task, names)]
    return apt_get.change("build-dep", *sources) if sources else {"changed": False}


def remove(apt_get: AptGet, names: list[Wanted], purge: bool) -> Result:
    database = Database.read(apt_get.task)
    known = [*map(database.name_of, database.packages)]
    _expanded(apt_get.task, [each for each in names if not each.among(known)])  # Fails for a mistyped wildcard.
    present = [name for each in names for name in to_remove(each, database, purge)]
    return apt_get.change("remove", *present) if present else {"changed": False}


def install_files(apt_get: AptGet, sources: list[str], may_downgrade: bool, flags: list[str]) -> Result:
    task = apt_get.task
    database = Database.read(task)
    with scratch_folder() as folder:
        files = []
        for number, source in enumerate(sources):
            file = str(local_package(task, source.strip(), folder / f"{number}.deb"))
            fields = answer_of(task, ["dpkg-deb", "--show", "--showformat=${Package}:${Architecture} ${Version}", file])
            name, _, version = fields.partition(" ")
            installed = database.installed_version(name)
            order = compare_debian(version, installed) if installed else 1
            if order < 0 and not may_downgrade:
                raise Failed(f"{name} {installed} is installed, so {version} needs 'allow_downgrade: true'")
            if order:
                files.append(file)
        return apt_get.change("install", *flags, *files) if files else {"changed": False, "stdout": "", "stderr": ""}


def _expanded(task: Task, names: list[Wanted]) -> list[Wanted]:
    if not any(each.is_wildcard for each in names):
        return names
    known = answer_of(task, ["apt-cache", "pkgnames"]).split()
    expanded = []
    for each in names:
        pattern, colon, architecture = each.name.partition(":")
        matches = each._replace(name=pattern).among(known) if each.is_wildcard else [each._replace(name=pattern)]
        if not matches:
            raise Failed(f"no package matches '{each.name}': check the pattern, or add 'update_cache: true'")
        expanded += [match._replace(name=match.name + colon + architecture) for match in matches]
    return expanded


def _keep_from_autoremove(task: Task, names: list[str]) -> None:
    """A package that came as a dependency is now wanted for itself."""
    with contextlib.suppress(FileNotFoundError):
        automatic = set(re.findall(r"^Package: (\S+)\n.*\nAuto-Installed: 1", _MARKS.read_text(), re.MULTILINE))
        if not task.check and (marked := [name for name in names if name.partition(":")[0] in automatic]):
            task.ask(["apt-mark", "manual", *marked])  # Fails without root, which a task with nothing to do may lack.
