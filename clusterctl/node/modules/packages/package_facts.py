from __future__ import annotations

import contextlib
import re
from typing import Literal

from clusterctl.node.modules.administration import find_program
from clusterctl.node.modules.packages.debian.dpkg import Database
from clusterctl.node.modules.packages.programs import answer_of
from clusterctl.node.modules.packages.redhat.rpm import installed_rpms
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task


@module(read_only=True)
def package_facts(
    task: Task,
    *,
    manager: list[Literal["auto", "apt", "rpm", "dnf", "dnf5", "yum", "zypper"]] | None = None,
    strategy: Literal["first", "all"] = "first",
) -> Result:
    """List the installed packages, as the fact `packages`.

    It knows apt and rpm, and needs the Python libraries of neither.
    """
    readers = {"apt": ("dpkg-query", _debian_packages), "rpm": ("rpm", _rpm_packages)}
    kinds = [kind for each in manager or ["auto"] for kind in {"auto": [*readers], "apt": ["apt"]}.get(each, ["rpm"])]
    usable = [read for program, read in map(readers.__getitem__, dict.fromkeys(kinds)) if find_program(task, program)]
    if not usable:
        raise Failed(f"this node has no {' and no '.join(dict.fromkeys(kinds))}")
    packages: dict[str, list[Result]] = {}
    for read in usable:
        for entry in read(task) if strategy == "all" or not packages else ():
            packages.setdefault(entry["name"], []).append(entry)
    return {"changed": False, "ansible_facts": {"packages": packages}}


def _rpm_packages(task: Task) -> list[Result]:
    return [{**each._asdict(), "epoch": each.epoch or "None", "source": "rpm"} for each in installed_rpms(task)]


def _debian_packages(task: Task) -> list[Result]:
    database = Database.read(task)
    packages = {database.name_of(each): each for each in database.packages if each.has_files}
    origins = {}
    with contextlib.suppress(Failed):  # A mistake in the sources does not hide what is installed.
        files = answer_of(task, ["apt-cache", "policy"])
        origins = origins_in(files, answer_of(task, ["apt-cache", "policy", *packages]))
    return [
        {
            "name": name,
            "version": each.version,
            "arch": each.architecture,
            "category": each.section,
            "origin": origins.get(name, ""),
            "source": "apt",
        }
        for name, each in packages.items()
    ]


def origins_in(files: str, versions: str) -> dict[str, str]:
    """Of each installed version, from `apt-cache policy` without and with the packages' names."""
    of_file = dict(re.findall(r"^ *-?\d+ (.*)\n +release (?:.*,)?o=([^,\n]*)", files, re.MULTILINE))
    first_files = re.findall(r"^(\S+):\n(?: .*\n)*? \*\*\* .*\n +-?\d+ (.*)", versions, re.MULTILINE)
    return {name: of_file.get(file, "") for name, file in first_files}
