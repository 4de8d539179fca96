"""The user's own steps before and after bootstrap. They are checked here, and those that are playbooks are read."""

import codecs
import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clusterctl.documents.fields import truth
from clusterctl.documents.values import describe
from clusterctl.errors import BadInput, Place, suggest
from clusterctl.inventory.model import Node
from clusterctl.playbook.loading.ansible_config import read_ansible_config
from clusterctl.playbook.loading.loader import load_playbook
from clusterctl.playbook.loading.sources import Sources, as_shown
from clusterctl.playbook.loading.value_checks import listed, tables
from clusterctl.playbook.model import Play, is_selected
from clusterctl.templating.scope import Scope, UndefinedVariable

_KEYS = ("path", "args", "root", "every_time")
_PLAY_KEYS = ("hosts", "import_playbook", "ansible.builtin.import_playbook")


def user_playbooks(moment: str, scopes: Mapping[Node, Scope], sources: Sources) -> list[Play]:
    """A play cannot include a playbook. So the role is told to pass over these, and they run beside bootstrap's."""
    options, variable, tags = sources.options, f"clusterctl_{moment}", frozenset({moment})
    if not is_selected(tags, options.tags, options.skip_tags):
        return []
    files: dict[str, None] = {}
    for scope in scopes.values():
        with contextlib.suppress(UndefinedVariable):  # It depends on facts, so only the role can read it.
            steps = scope[variable]
            place = scope.place_of(variable)
            for step in steps.split() if isinstance(steps, str) else listed(steps):
                files[_file_of(step, variable, scope["inventory_dir"], place)] = None
    playbooks = [file for file in files if _is_playbook(Path(file), sources)]
    options.default_variables.setdefault("lifecycle_playbooks", []).extend(playbooks)
    if not playbooks:
        return []
    config = read_ansible_config(os.environ)
    if config.tags or config.skip_tags:
        fix = f"Run it with 'clusterctl play', or take it out of {variable}."
        raise BadInput("Ansible's settings choose tags, and a step of bootstrap runs whole", fix, playbooks[0])
    configured = Sources(config.applied_to(options))  # Bootstrap's own play is not subject to them.
    return [play for file in playbooks for play in load_playbook(as_shown(Path(file)), configured, tags)]


def _file_of(step: Any, variable: str, folder: str, place: Place | None) -> str:
    step = step if isinstance(step, dict) else {"path": step}
    for key in step:
        if key not in _KEYS:
            raise BadInput(f"unknown key '{key}' in a step of {variable}", suggest(str(key), _KEYS), place)
    if not isinstance(step.get("path"), str):
        problem = f"a step of {variable} needs a path, but that is {describe(step.get('path'))}"
        raise BadInput(problem, "Give a file's name, or {path: FILE, args: [...], root: true}.", place)
    if not isinstance(step.get("args", []), list | str):
        raise BadInput(f"'args' in {variable} must be a list, but is {describe(step['args'])}", place=place)
    for key in ("root", "every_time"):
        try:
            truth(str(step.get(key, False)))
        except ValueError as expected:
            raise BadInput(
                f"'{key}' in {variable} must be {expected}, but is {describe(step[key])}", "", place
            ) from None
    file = os.path.join(folder, os.path.expanduser(step["path"]))
    if not os.path.isfile(file):
        raise BadInput(f"{variable} names {file}, and there is no such file", "Paths start at the inventory.", place)
    if _is_yaml(Path(file)) and len(step) > 1:
        problem = f"{step['path']} is not a script, so it takes no {', '.join(key for key in step if key != 'path')}"
        raise BadInput(problem, "Its tasks run every time, and get root by 'become'.", place)
    if not _is_yaml(Path(file)):
        _check_script(Path(file))
    return file


def _check_script(file: Path) -> None:
    """Saved on Windows, it would fail on the nodes with 'not found'."""
    try:
        with file.open("rb") as script:
            first = script.readline(1000)
    except OSError as error:
        raise BadInput(f"cannot be read: {error.strerror}", "Check its permissions.", Place(str(file))) from None
    if first.endswith(b"\r\n") or first.startswith(codecs.BOM_UTF8):
        problem = "has Windows line ends or a byte order mark, so no node can run it"
        raise BadInput(problem, "Save it as plain UTF-8 with LF, as dos2unix does.", Place(str(as_shown(file)), 1))


def _is_yaml(file: Path) -> bool:
    return file.suffix in (".yml", ".yaml")


def _is_playbook(file: Path, sources: Sources) -> bool:
    entries = tables(sources.read(file), "a task or a play", Place(str(file), 1)) if _is_yaml(file) else []
    return any(key in entry for entry in entries for key in _PLAY_KEYS)
