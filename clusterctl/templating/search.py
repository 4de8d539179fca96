"""Where a playbook's files are looked for on this machine."""

import os
from collections.abc import Iterator
from pathlib import Path

from clusterctl.templating.scope import Scope


def search_path(scope: Scope) -> list[Path]:
    folders = list(scope.get("ansible_search_path") or [])
    if "playbook_dir" in scope:
        folders.append(scope["playbook_dir"])
    return [Path(folder) for folder in dict.fromkeys(map(str, folders))] or [Path.cwd()]


def candidates(name: str, subfolder: str, scope: Scope) -> Iterator[Path]:
    if name.startswith(("/", "~")):
        yield Path(os.path.expanduser(name))
        return
    for folder in search_path(scope):
        if name.split("/")[0] != subfolder:
            yield folder / subfolder / name
        yield folder / name


def find(name: str, subfolder: str, scope: Scope) -> Path | None:
    return next(filter(os.path.exists, candidates(name, subfolder, scope)), None)
