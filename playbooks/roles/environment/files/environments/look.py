"""On a node: report on each environment, and write nothing."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

from environments.installed import Environment, name_and_version
from environments.model import Definition, Lock, Platform, Problem, Report, Setup, package_name
from environments.torch_builds import RELEASE, REQUIREMENT

_CONDAS = ("micromamba", "mamba", "conda")
# A login without a terminal seldom has conda on its PATH.
_CONDA_FOLDERS = ("~/miniforge3", "~/mambaforge", "~/miniconda3", "~/anaconda3", "~/.local", "/opt/conda")
_SAY_VERSION = "import sys; print('%d.%d.%d' % sys.version_info[:3])"


def main(root: str, setup: Setup, family: str) -> dict[str, Any]:
    definitions = setup["definitions"]
    reports = {name: _report(Environment(root, name), each, setup) for name, each in definitions.items()}
    wanted = [name for each in definitions.values() for name in each["system_packages"].get(family, [])]
    missing = [name for name in dict.fromkeys(wanted) if not _is_installed(name, family)]
    clones = any(each["checkouts"] and not reports[name]["is_ready"] for name, each in definitions.items())
    if clones and not setup["through_controller"] and not shutil.which("git"):
        missing.append("git")
    return {"environments": reports, "system_packages": missing}


def find_conda(named: str) -> str | None:
    if named:
        return shutil.which(os.path.expanduser(named))
    folders = [os.environ.get("PATH", os.defpath), *(os.path.expanduser(f"{each}/bin") for each in _CONDA_FOLDERS)]
    return next(filter(None, (shutil.which(name, path=os.pathsep.join(folders)) for name in _CONDAS)), None)


def _is_installed(package: str, family: str) -> bool:
    if family == "RedHat":
        return subprocess.run(["rpm", "-q", "--whatprovides", package], capture_output=True).returncode == 0
    name = package.partition("=")[0]
    return b"ok installed" in subprocess.run(["dpkg-query", "-W", "-f=${Status}", name], capture_output=True).stdout


def _report(environment: Environment, definition: Definition, setup: Setup) -> Report:
    glibc = os.confstr("CS_GNU_LIBC_VERSION") if "CS_GNU_LIBC_VERSION" in os.confstr_names else None
    platform = Platform(machine=os.uname().machine, glibc=(glibc or "").rpartition(" ")[2], python="")
    report = Report(
        platform=platform, lock=None, versions={}, conda=[], is_ready=False, has_lock_file=False, needs_conda=False,
        problem="",
    )  # fmt: skip
    try:
        _fill_in(report, environment, definition)
        if definition["kind"] == "conda":
            named = setup["access"]["conda"]
            report["needs_conda"] = not find_conda(named)
            if named and report["needs_conda"] and not report["is_ready"]:
                raise Problem(f"there is no program {named}, which clusterctl_conda names")
    except Problem as problem:
        report["problem"] = str(problem)
    return report


def _fill_in(report: Report, environment: Environment, definition: Definition) -> None:
    platform = report["platform"]
    kind = "" if environment.unfinished.exists() else environment.kind()
    again = f"Delete {environment.folder} to have it made again."
    if kind and kind != definition["kind"]:
        raise Problem(f"it is a {kind} environment, and is defined as {definition['kind']}. {again}")
    if kind and not environment.python.exists():
        raise Problem(f"its Python is gone. {again}")
    lock = environment.read_lock() if kind else None
    if lock and lock["platform"]["machine"] != platform["machine"]:
        raise Problem(f"it was made for {lock['platform']['machine']}. Nodes that share a home must be alike.")
    if definition["kind"] == "venv":
        python = str(environment.python) if kind else definition["python"]
        platform["python"] = lock["platform"]["python"] if lock else _python_version(python)
        _check_torch(definition, python, platform["python"])
    if not kind:
        return
    report["has_lock_file"] = lock is not None
    report["versions"] = environment.versions()
    report["conda"] = environment.conda_packages(lock["conda"] if lock else [])
    report["lock"] = lock = lock or _as_it_is(environment, definition, report)
    has_checkouts = all((environment.checkouts / each["name"]).is_dir() for each in definition["checkouts"])
    report["is_ready"] = lock["fingerprint"] == definition["fingerprint"] and has_checkouts


def _python_version(python: str) -> str:
    try:
        done = subprocess.run([os.path.expanduser(python), "-c", _SAY_VERSION], capture_output=True, text=True)
    except OSError as error:
        fix = "Install it, name another, or use kind: conda."
        raise Problem(f"cannot run its interpreter {python}: {error.strerror}. {fix}") from None
    if not re.fullmatch(r"3\.\d+\.\d+", version := done.stdout.strip()):
        raise Problem(f"{python} is not a Python 3 that works. {json.dumps(done.stderr.strip()[-200:])}")
    return version


def _check_torch(definition: Definition, python: str, version: str) -> None:
    is_wanted = any(each.partition("+")[0] == REQUIREMENT for each in definition["packages"])
    if is_wanted and int(version.split(".")[1]) < 10:
        raise Problem(
            f"{python} is Python {version.rpartition('.')[0]}, and torch {RELEASE} needs 3.10 or later. Install a "
            "newer one and name it with clusterctl_python, or choose an older torch with clusterctl_packages."
        )


def _as_it_is(environment: Environment, definition: Definition, report: Report) -> Lock:
    """For an environment that was made without a lock. It counts as the oldest."""
    steps, packages = definition["steps"], definition["packages"]
    is_plain = [step["argv"][2:] for step in steps] == [packages] and not definition["checkouts"]
    is_done = is_plain and definition["kind"] == "venv" and _holds(environment, packages)
    return Lock(
        fingerprint=definition["fingerprint"] if is_done else "",
        resolved="",
        platform=report["platform"],
        conda_specs=[],
        conda=report["conda"],
        after_step={steps[0]["key"]: report["versions"]} if is_done else {},
        versions=report["versions"],
        built_here=[],
    )


def _holds(environment: Environment, packages: list[str]) -> bool:
    present = dict(map(name_and_version, environment.metadata_folders()))

    def is_plainly_there(requirement: str) -> bool:
        name, _, wanted = requirement.partition("==")
        version = present.get(package_name(name))
        return bool(re.fullmatch(r"[\w.-]+", name) and version and wanted in ("", version, version.split("+")[0]))

    if all(map(is_plainly_there, packages)):
        return True
    if any("://" in each or Path(each).is_absolute() for each in packages):
        return False  # pip would fetch or build it.
    pip = [str(environment.python), "-B", "-m", "pip", "--isolated", "install", "--dry-run", "--no-index"]
    done = subprocess.run([*pip, "--no-cache-dir", *packages], capture_output=True)
    return done.returncode == 0 and b"Would install" not in done.stdout
