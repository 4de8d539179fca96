"""Where a playbook's files are looked for on this machine."""

import os
from collections.abc import Iterator
from pathlib import Path

from clusterctl.errors import BadInput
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


def find(name: str, subfolder: str, scope: Scope, containing: str = "") -> Path | None:
    return next((path for path in candidates(name, subfolder, scope) if os.path.exists(path / containing)), None)


def require(name: str, subfolder: str, scope: Scope) -> Path:
    if (path := find(name, subfolder, scope)) is None:
        tried = ", ".join(map(str, candidates(name, subfolder, scope)))
        raise BadInput(f"cannot find '{name}' on this machine", f"Looked for: {tried}.")
    return path
