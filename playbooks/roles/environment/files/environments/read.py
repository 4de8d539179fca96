"""On the controller: from each node's variables to its definitions."""

from __future__ import annotations

import functools
import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from environments import torch_builds
from environments.definition import KEYS, define
from environments.fields import Fields, folder_name
from environments.logins import without_logins
from environments.model import Access, Definition, Gpus, Setup


def main(
    settings: dict[str, Any], inventory_dir: str, job_folders: list[str], gpus: dict[str, str] | None = None
) -> dict[str, Any]:
    """Nodes with equal needs share a setup. `gpus` has what that module said, also on nodes outside the limit."""

    @functools.lru_cache(maxsize=None)
    def setup_from(text: str) -> Setup:
        return _setup(Path(inventory_dir), job_folders, *json.loads(text))

    found: dict[str, Gpus] = {node: json.loads(answer) for node, answer in (gpus or {}).items()}
    as_written = {node: setup_from(json.dumps([each, {}, ""])) for node, each in settings.items()} if found else {}
    builds = _torch_builds(as_written, found)
    cuda = {node: found[node]["cuda"] for node, setup in as_written.items() if setup["through_controller"]}
    texts = {node: json.dumps([each, builds[node], cuda.get(node, "")]) for node, each in settings.items()}
    distinct = list(dict.fromkeys(texts.values()))
    here = Path(__file__).parent
    sources = {f"environments.{path.stem}": path.read_text(encoding="utf-8") for path in here.glob("[a-z]*.py")}
    return {
        "setups": [setup_from(text) for text in distinct],
        "setup_of": {node: distinct.index(text) for node, text in texts.items()},
        "sources": {"environments": "", **sources},
    }


def _torch_builds(setups: dict[str, Setup], gpus: dict[str, Gpus]) -> dict[str, dict[str, str]]:
    """By node and environment, where the user has left the choice open."""
    wanting = defaultdict(list)
    for node, setup in setups.items():
        for name, definition in setup["definitions"].items():
            if torch_builds.REQUIREMENT in definition["packages"] and not torch_builds.names_a_source(definition):
                wanting[name].append(node)
    builds: dict[str, dict[str, str]] = defaultdict(dict)
    for name, nodes in wanting.items():
        chosen = torch_builds.choose(name, {node: gpus[node] for node in gpus if node in nodes or node not in setups})
        for node in nodes:
            builds[node][name] = chosen[node]
    return builds


def _setup(
    inventory_dir: Path, job_folders: list[str], variables: dict[str, Any], builds: dict[str, str], cuda: str
) -> Setup:
    settings = Fields(variables, "")
    settings.places = {name: name for name in variables}
    route = settings.text("clusterctl_wheels_from")
    if route not in ("nodes", "controller"):
        raise settings.problem("clusterctl_wheels_from", "this must be 'nodes' or 'controller'")
    logins: list[str] = []
    definitions = _definitions(settings, inventory_dir, job_folders, logins, builds)
    mirrors = settings.mapping("clusterctl_git_mirrors")
    access = Access(
        pip_index=without_logins(settings.text("clusterctl_pip_index"), logins),
        conda_mirror=without_logins(settings.text("clusterctl_conda_mirror"), logins).rstrip("/"),
        git_mirrors={usual: without_logins(mirror, logins) for usual, mirror in mirrors.items()},
        conda=settings.text("clusterctl_conda"),
        micromamba_url=without_logins(settings.text("clusterctl_micromamba_url"), logins).rstrip("/"),
        micromamba_sha256=settings.mapping("clusterctl_micromamba_sha256"),
        logins=sorted(set(logins)),
    )
    return Setup(definitions=definitions, access=access, through_controller=route == "controller", cuda=cuda)


def _definitions(
    settings: Fields, inventory_dir: Path, job_folders: list[str], logins: list[str], builds: dict[str, str]
) -> dict[str, Definition]:
    written: dict[str, tuple[Fields, Path]] = {}
    if words := settings.words("clusterctl_packages"):
        written["default"] = (_default(words), inventory_dir)
    for job in settings.words("clusterctl_jobs"):
        from environments import job_file  # PyYAML is slow to import.

        path = job_file.find(job, job_folders)
        written[folder_name(job, "clusterctl_jobs")] = (Fields(job_file.load(path), str(path), KEYS), path.parent)
    inventory = settings.within("clusterctl_environments")
    for name in inventory.values:
        own = inventory.within(folder_name(name, inventory.place), KEYS)
        fields, beside = written.get(name, (own, inventory_dir))
        fields.values.update(own.values)
        fields.places.update(own.places)
        written[name] = (fields, inventory_dir if "requirements" in own.values else beside)
    asked = settings.text("clusterctl_torch_build", "auto")
    if not re.fullmatch(r"auto|cpu|xpu|cu\d+|rocm[\d.]+", asked):
        raise settings.problem("clusterctl_torch_build", "this must be 'auto', or a build such as cu126 or cpu")
    if asked != "auto":
        builds = dict.fromkeys(written, asked)
    return {
        name: define(name, fields, beside, settings, logins, builds.get(name, torch_builds.ON_PYPI))
        for name, (fields, beside) in written.items()
    }


class _AnyWords(Fields):
    """clusterctl_packages may hold pip's options too."""

    names = Fields.words


def _default(packages: list[str]) -> Fields:
    return _AnyWords({"packages": packages}, "clusterctl_packages")
