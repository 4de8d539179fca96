"""What a step's `pip install` will ask an index for."""

from __future__ import annotations

import importlib
import json
import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

from clusterctl.node.environments import requirement_files
from clusterctl.node.environments.runner import ProgramFailed, Runner
from clusterctl.node.refusal import Refusal

_FILE_OPTIONS = ("-r", "--requirement", "-c", "--constraint")
_INDEX_OPTIONS = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links", "--trusted-host")
_OTHER_VALUED_OPTIONS = (
    *("-C", "--config-settings", "--global-option", "--build-option", "--install-option", "--no-binary"),
    *("--only-binary", "--upgrade-strategy", "--target", "-t", "--prefix", "--root", "--progress-bar", "--cache-dir"),
    *("-d", "--dest", "-w", "--wheel-dir"),
)
_USUAL_BUILD_TOOLS = ["setuptools>=40.8.0", "wheel"]


class Install(NamedTuple):
    named: list[str]
    projects: list[str]  # Folders, perhaps with [extras].
    files: list[str]  # With their options.
    options: list[str]  # Those that a download takes too.
    is_isolated: bool


def parse(arguments: list[str]) -> Install:
    install = Install([], [], [], [], "--no-build-isolation" not in arguments)
    words = iter(arguments)
    for word in words:
        option, has_value, value = word.partition("=")
        if option in (*_FILE_OPTIONS, *_INDEX_OPTIONS, *_OTHER_VALUED_OPTIONS):
            pair = [option, value if has_value else next(words, "")]
            if option not in _OTHER_VALUED_OPTIONS:
                (install.files if option in _FILE_OPTIONS else install.options).extend(pair)
        elif word in ("--no-deps", "--pre"):
            install.options.append(word)
        elif not word.startswith("-"):
            _refuse_address(word)
            (install.projects if re.match(r"[./]|[\w.-]+/", word) else install.named).append(word)
    return install


def _refuse_address(requirement: str) -> None:
    if re.match(r"(-e\s*)?([\w.\[\], -]+@\s*)?(git\+\w+|https?)://", requirement.strip()):
        fix = "Make it a checkout, or name its version and give its folder with --find-links in pip_args."
        raise Refusal(f"a node without internet cannot install {requirement.strip()} by its address.\n{fix}")


def lines_of(install: Install, folder: Path) -> list[str]:
    """Of its requirements files."""

    def read(path: Path) -> str:
        return (data := path.read_bytes()).decode(json.detect_encoding(data), "replace")

    files: dict[str, str] = {}
    for name in install.files[1::2]:
        requirement_files.gather(folder / name, files, read)
    lines = [line for text in files.values() for line in text.splitlines()]
    for line in lines:
        _refuse_address(line)
    return lines


def of_project(project: str, folder: Path, install: Install, runner: Runner) -> tuple[list[str], list[str]]:
    """What it needs to be built, and to run."""
    path, _, written_extras = project.partition("[")
    extras = re.findall(r"[\w.-]+", written_extras)
    settings = _pyproject(folder / path / "pyproject.toml")
    tools = settings.get("build-system", {}).get("requires", _USUAL_BUILD_TOOLS)
    # Backends ask for these only once they run.
    tools = [*tools, "wheel", *(["editables"] if any(each.startswith("hatchling") for each in tools) else [])]
    tools = tools if install.is_isolated else []
    declared = settings.get("project")
    if "--no-deps" in install.options:
        return tools, []
    if declared and not {"dependencies", "optional-dependencies"} & set(declared.get("dynamic", [])):
        optional = declared.get("optional-dependencies", {})
        return tools, declared.get("dependencies", []) + [each for name in extras for each in optional.get(name, [])]
    return tools, _ask_backend(folder / path, extras, runner)


def _pyproject(path: Path) -> dict[str, Any]:
    try:
        return dict(importlib.import_module("tomllib").loads(path.read_text(encoding="utf-8")))
    except (OSError, ValueError):
        return {}  # The node's pip will say what is wrong with it.


def _ask_backend(project: Path, extras: list[str], runner: Runner) -> list[str]:
    report = runner.private / "report.json"
    argv = [sys.executable, "-m", "pip", "install", "--dry-run", "--no-deps", "--use-pep517", "--ignore-installed"]
    try:
        runner.run([*argv, "--ignore-requires-python", "--report", str(report), str(project)], "pip")
    except ProgramFailed:
        runner.log(f"Cannot learn here what {project.name} depends on. The definition's packages must cover that.")
        return []
    needs = []
    for requirement in json.loads(report.read_text())["install"][0]["metadata"].get("requires_dist", []):
        extra = re.search(r"""\bextra\s*==\s*['"]([^'"]+)['"]""", requirement)
        if not extra:
            needs.append(requirement)
        elif extra[1] in extras:
            needs.append(requirement.replace(extra[0], "python_version > '0'"))
    return needs
