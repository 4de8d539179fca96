"""Holding pip to the cluster's versions."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Callable

from clusterctl.node.environments.model import InstallPlan, Step, Versions
from clusterctl.node.environments.runner import ProgramFailed
from clusterctl.node.modules.packages.requirements import project_of

_CONSTRAINT = re.compile(r"The user requested \(constraint\) (\S+)")
_MISSING = re.compile(r"No matching distribution found for (\S+)")


def index_command(argv: list[str]) -> list[str]:
    """What follows `pip`, if this is a pip command that takes packages from an index."""
    words = argv[2:] if re.fullmatch(r"python[\d.]*", argv[0]) and argv[1:2] == ["-m"] else argv
    is_pip = len(words) > 1 and re.fullmatch(r"pip[\d.]*", words[0]) and words[1] in ("install", "download", "wheel")
    return words[1:] if is_pip and "--no-index" not in words else []


def pins_for(step: Step, plan: InstallPlan) -> tuple[Versions, Versions]:
    """The strict versions, which it must install, and the loose ones, which it prefers."""
    if not (reference := plan["reference"]):
        return {}, {}
    if plan["is_strict"]:
        return reference["after_step"].get(step["key"], {}), {}
    versions = reference["after_step"].get(step["key"], reference["versions"])
    return {}, {name: version.partition("+")[0] for name, version in versions.items()}


def write_pins(pins: Versions, folder: Path) -> Path:
    path = folder / "cluster-versions.txt"
    path.write_text("".join(f"{name}=={version}\n" for name, version in pins.items() if re.match(r"\d", version)))
    return path


def with_constraints(attempt: Callable[[list[str]], None], strict: Versions, loose: Versions, folder: Path) -> None:
    """Call `attempt` with pip's option for these versions. Loose ones that pip objects to are given up."""
    loose = {name: version for name, version in loose.items() if name not in strict}
    while True:
        try:
            return attempt(["-c", str(write_pins({**loose, **strict}, folder))] if strict or loose else [])
        except ProgramFailed as failure:
            names = set(map(project_of, _CONSTRAINT.findall(failure.output) or _MISSING.findall(failure.output)))
            if names & strict.keys():
                held = ", ".join(f"{name} {strict[name]}" for name in sorted(names & strict.keys()))
                advice = f"The other nodes have {held}. If that is not to be had, define another version."
                raise ProgramFailed(f"{failure.what}\n{advice}", failure.output) from None
            if not names & loose.keys():
                raise
            loose = {name: version for name, version in loose.items() if name not in names}
