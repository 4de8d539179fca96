"""From each node's variables, and the files that they name, to its definitions."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from clusterctl.documents.values import Table
from clusterctl.documents.yaml_file import read_yaml
from clusterctl.environments import torch_builds
from clusterctl.environments.definition import KEYS, define
from clusterctl.environments.section import Section, as_document, folder_name
from clusterctl.errors import BadInput, Place, suggest
from clusterctl.node.environments.credentials import without_logins
from clusterctl.node.environments.model import Access, Definition, Gpus, NodeConfig

_SETTINGS = (
    "packages environments jobs python wheels_from source_only pip_args pip_index torch_build torch_index "
    "conda_mirror git_mirrors conda micromamba_url micromamba_sha256"
)
VARIABLES = [f"clusterctl_{name}" for name in _SETTINGS.split()]


class ConfigReader:
    """Nodes with equal variables share one reading."""

    def __init__(self, inventory_dir: Path, job_folders: list[Path]) -> None:
        self._inventory_dir = inventory_dir
        self._job_folders = job_folders
        self._settings: dict[str, Section] = {}
        self._cache: dict[str, NodeConfig] = {}

    def read(self, node: str, variables: Mapping[str, Any], places: Mapping[str, Place | None]) -> NodeConfig:
        table = Table(Place(node))
        for name, value in variables.items():
            place = places.get(name)
            table[name] = as_document(value, f"{place}: {name}" if place and place.line else name)
            table.key_places[name] = table[name].place
        self._settings[node] = Section(table, table.place)
        return self._config(node, {}, "")

    def for_gpus(self, gpus: dict[str, Gpus]) -> dict[str, NodeConfig]:
        """With the builds of torch that fit. `gpus` may also have nodes outside the limit, which were never read."""
        written = {node: self._config(node, {}, "") for node in gpus if node in self._settings}
        builds: dict[str, dict[str, str]] = defaultdict(dict)
        for name in {name for config in written.values() for name in config["definitions"]}:
            fixed = {node for node, each in written.items() if not torch_builds.is_open(each["definitions"].get(name))}
            for node, build in torch_builds.choose(name, {n: gpus[n] for n in gpus if n not in fixed}).items():
                builds[node][name] = build
        return {
            node: self._config(node, builds[node], gpus[node]["cuda"] if config["through_controller"] else "")
            for node, config in written.items()
        }

    def _config(self, node: str, builds: dict[str, str], cuda: str) -> NodeConfig:
        settings = self._settings[node]
        if (key := repr((settings.table, builds, cuda))) in self._cache:
            return self._cache[key]
        route = settings.string("clusterctl_wheels_from")
        if route not in ("nodes", "controller"):
            raise settings.problem("clusterctl_wheels_from", "this must be 'nodes' or 'controller'")
        logins: list[str] = []
        definitions = self._definitions(settings, logins, builds)
        mirrors = settings.pairs("clusterctl_git_mirrors")
        access = Access(
            pip_index=without_logins(settings.string("clusterctl_pip_index"), logins),
            conda_mirror=without_logins(settings.string("clusterctl_conda_mirror"), logins).rstrip("/"),
            git_mirrors={usual: without_logins(mirror, logins) for usual, mirror in mirrors.items()},
            conda=settings.string("clusterctl_conda"),
            micromamba_url=without_logins(settings.string("clusterctl_micromamba_url"), logins).rstrip("/"),
            micromamba_sha256=settings.pairs("clusterctl_micromamba_sha256"),
            logins=sorted(set(logins)),
        )
        config = NodeConfig(definitions=definitions, access=access, through_controller=route == "controller", cuda=cuda)
        return self._cache.setdefault(key, config)

    def _definitions(self, settings: Section, logins: list[str], builds: dict[str, str]) -> dict[str, Definition]:
        written: dict[str, tuple[Section, Path]] = {}
        if words := settings.words("clusterctl_packages"):
            place = settings.place_of("clusterctl_packages")
            written["default"] = _AnyWords(as_document({"packages": words}, place.file), place), self._inventory_dir
        for job in settings.words("clusterctl_jobs"):
            written[folder_name(job, settings.place_of("clusterctl_jobs"))] = self._of_job(job, settings)
        inventory = settings.within("clusterctl_environments")
        for name in inventory.table:
            own = inventory.within(folder_name(name, inventory.table.place), KEYS)
            section, beside = written.get(name, (own, self._inventory_dir))
            section.table.update(own.table)
            section.table.key_places.update(own.table.key_places)
            written[name] = section, self._inventory_dir if "requirements" in own.table else beside
        asked = settings.string("clusterctl_torch_build", "auto")
        if not re.fullmatch(r"auto|cpu|xpu|cu\d+|rocm[\d.]+", asked):
            raise settings.problem("clusterctl_torch_build", "this must be 'auto', or a build such as cu126 or cpu")
        if asked != "auto":
            builds = dict.fromkeys(written, asked)
        return {
            name: define(name, section, beside, settings, logins, builds.get(name, torch_builds.ON_PYPI))
            for name, (section, beside) in written.items()
        }

    def _of_job(self, job: str, settings: Section) -> tuple[Section, Path]:
        files = {path.parent.name: path for each in self._job_folders[::-1] for path in each.glob("*/environment.yaml")}
        if job not in files:
            problem = f"no job '{job}' comes with an environment.yaml. {suggest(job, files)}"
            raise settings.problem("clusterctl_jobs", problem)
        place = Place(str(files[job]))
        if (document := read_yaml(files[job], as_written=True)) is None:
            raise BadInput("this is empty. It needs a definition, such as 'packages: [torch]'.", place=place)
        return Section(document, place, KEYS), files[job].parent


class _AnyWords(Section):
    """clusterctl_packages may hold pip's options too."""

    names = Section.words
