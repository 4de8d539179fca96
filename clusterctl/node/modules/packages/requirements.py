"""Python requirements, as tasks write them."""

from __future__ import annotations

import re

from clusterctl.node.modules.task import Failed


def rejoin_requirements(pieces: list[str]) -> list[str]:
    """A list given as one string was split at every comma, also within `torch>=2,<3` and `a[b,c]`."""
    whole: list[str] = []
    for piece in filter(None, map(str.strip, pieces)):
        if whole and (piece.startswith(("<", ">", "==", "!=", "~=")) or whole[-1].count("[") > whole[-1].count("]")):
            whole[-1] += f",{piece}"
        else:
            whole.append(piece)
    return whole


def requirements_of(names: list[str], version: str | None) -> list[str]:
    wanted = rejoin_requirements(names)
    if any(each.startswith("-") for each in wanted):
        raise Failed("'name' takes packages only: give pip's options as 'extra_args'")
    if not version or not wanted:
        return wanted
    if len(wanted) > 1 or re.search("[<>=]", wanted[0]):
        raise Failed("'version' goes with one plain name: otherwise write name==version in 'name'")
    return [wanted[0] + ("" if version.lstrip()[:1] in "<>=!~" else "==") + version.strip()]


def project_of(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def versions_in(frozen: str) -> dict[str, str]:
    return {project_of(line): line.partition("==")[2] for line in frozen.splitlines()}


def is_plainly_met(requirement: str, versions: dict[str, str]) -> bool:
    """Only a bare name and an exact version are understood."""
    match = re.fullmatch(r"[\w.-]+(?:\s*==\s*(\S+))?", requirement)
    installed = versions.get(project_of(requirement))
    return bool(match and installed and match[1] in (None, installed, installed.partition("+")[0]))
