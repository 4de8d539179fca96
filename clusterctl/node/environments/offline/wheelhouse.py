"""A folder of the packages that a node's pip will ask for."""

from __future__ import annotations

import json
import re
import sys
import tarfile
import tempfile
import zipfile
from collections import defaultdict
from email.parser import HeaderParser
from pathlib import Path

from clusterctl.node.environments import constraints
from clusterctl.node.environments.installed import name_and_version
from clusterctl.node.environments.model import Platform, Versions
from clusterctl.node.environments.runner import ProgramFailed, Runner
from clusterctl.node.modules.packages.requirements import project_of
from clusterctl.node.refusal import Refusal

_PIP = [sys.executable, "-m", "pip"]
_OLDEST_GLIBC_MINOR = 5
_OLD_TAGS = ("manylinux2014", "manylinux2010", "manylinux1", "linux")
_SOURCE_IN_OUTPUT = re.compile(r"(?m)^\s*(?:Downloading|Using cached|Processing) (?:\S*/)?(\S+\.(?:tar\.\w+|zip))\b")
# pip's own --platform leaves markers such as `python_version < "3.11"` alone. It also insists on --only-binary, with
# which pip falls back to whatever old release needs nothing that is published only as source.
_PIP_AS_NODE = """
import json, runpy, sys
from pip._internal.cli import cmdoptions
from pip._vendor.packaging import markers
markers.default_environment = {**markers.default_environment(), **json.loads(sys.argv.pop(1))}.copy
cmdoptions.check_dist_restriction = lambda options, check_target=False: None
runpy.run_module("pip", run_name="__main__")
"""


def as_node(platform: Platform) -> list[str]:
    """The start of a `pip download` of what fits it."""
    machine, python = platform["machine"], platform["python"]
    markers = {
        "python_version": ".".join(python.split(".")[:2]),
        "python_full_version": python,
        "implementation_version": python,
        "platform_machine": machine,
    }
    tags = []
    if platform["glibc"]:
        markers.update(sys_platform="linux", platform_system="Linux")
        minors = range(int(platform["glibc"].split(".")[1]), _OLDEST_GLIBC_MINOR - 1, -1)
        tags = [f"--platform={tag}_{machine}" for tag in (*(f"manylinux_2_{each}" for each in minors), *_OLD_TAGS)]
    return [sys.executable, "-c", _PIP_AS_NODE, json.dumps(markers), "download", f"--python-version={python}", *tags]


def _no_wheel(source: str, reason: str) -> Refusal:
    return Refusal(
        f"pip chooses {source}, which has no wheel for the node, and {reason}.\n"
        "Name a version that has one, add --prefer-binary to pip_args, or have the nodes build it: "
        "packages_without_isolation."
    )


class Wheelhouse:
    def __init__(self, folder: Path, platform: Platform, pip_args: list[str], runner: Runner) -> None:
        self._folder = folder
        self._platform = platform
        self._pip_args = pip_args
        self._runner = runner
        self._built_by_nodes: set[str] = set()
        folder.mkdir(parents=True, exist_ok=True)

    def versions(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for name, version in map(name_and_version, self._folder.glob("*.whl")):
            found[name].add(version)
        return found

    def drop_partial_files(self) -> None:
        for path in self._folder.iterdir():
            if path.suffix != ".whl" or not zipfile.is_zipfile(path):
                path.unlink()

    def download(self, arguments: list[str], strict: Versions, loose: Versions, cwd: Path | None = None) -> None:
        """It prefers what it has, as the node prefers what it has installed."""
        here = ["--dest", str(self._folder), "--find-links", str(self._folder), "--use-pep517"]
        argv = [*as_node(self._platform), *here, *self._pip_args]

        def attempt(constraint: list[str]) -> None:
            try:
                self._runner.run([*argv, *constraint, *arguments], "pip download", cwd)
            except ProgramFailed as failure:
                sources = _SOURCE_IN_OUTPUT.findall(failure.output)
                if sources and "subprocess-exited-with-error" in failure.output:
                    raise _no_wheel(sources[-1], "its build fails here") from None
                raise

        had = {name: min(versions) for name, versions in self.versions().items() if len(versions) == 1}
        built: set[str] = set()
        while True:
            constraints.with_constraints(attempt, strict, {**had, **loose}, self._runner.private)
            files = (path for path in self._folder.iterdir() if path.name not in self._built_by_nodes)
            if not (sources := [path for path in files if path.suffix != ".whl"]):
                return
            # The next round shows whether pip takes the wheels that are made of them.
            for source in sources:
                if source.name in built:
                    raise _no_wheel(source.name, "what is built here would not run there")
                built.add(source.name)
                try:
                    self.build(str(source), [], "*-none-any.whl")
                except ProgramFailed:
                    raise _no_wheel(source.name, "its build fails here") from None
                source.unlink()

    def build(self, requirement: str, constraint: list[str], kept: str = "*.whl") -> None:
        """What is compiled here may not run on a node, so it is kept only where the user asked for the build."""
        with tempfile.TemporaryDirectory(dir=self._folder.parent) as scratch:
            # Without --use-pep517, an older pip builds with whatever tools it finds, and a new venv has none.
            argv = [*_PIP, "wheel", "--no-deps", "--use-pep517", "--wheel-dir", scratch, *self._pip_args, *constraint]
            self._runner.run([*argv, requirement], f"The build of {requirement}")
            for wheel in Path(scratch).glob(kept):
                wheel.replace(self._folder / wheel.name)

    def download_source(self, requirement: str, strict: Versions, loose: Versions) -> list[str]:
        """For a package that the node builds. Gives what it says that it needs.

        pip downloads no source without running its setup.py, which here has no torch or CUDA and may fail. So the
        source is taken from where pip unpacked it.
        """
        with tempfile.TemporaryDirectory(dir=self._folder.parent) as scratch:
            argv = [*_PIP, "download", "--no-deps", "--no-build-isolation", "--no-clean", "--ignore-requires-python"]
            argv += [f"--no-binary={project_of(requirement)}", "--dest", f"{scratch}/saved", *self._pip_args]

            def unpacked() -> list[Path]:
                return list(Path(scratch).glob("pip-download-*/*/PKG-INFO"))

            def attempt(constraint: list[str]) -> None:
                try:
                    self._runner.with_env({"TMPDIR": scratch}).run([*argv, *constraint, requirement], "pip download")
                except ProgramFailed:
                    if not unpacked():
                        raise

            try:
                constraints.with_constraints(attempt, strict, loose, self._runner.private)
            except ProgramFailed:
                return [requirement]  # It may be published as a wheel alone.
            if not unpacked():
                raise Refusal(f"cannot fetch the source of {requirement}. Make it a checkout.")
            metadata = HeaderParser().parsestr(unpacked()[0].read_text(encoding="utf-8", errors="replace"))
            stem = f"{metadata['Name']}-{metadata['Version']}"
            saved = next(Path(scratch).glob("saved/*"), None)
            if not saved:
                with tarfile.open(saved := Path(scratch, f"{stem}.tar.gz"), "w:gz", compresslevel=1) as tar:
                    tar.add(unpacked()[0].parent, stem)
            saved.replace(self._folder / saved.name)
            self._built_by_nodes.add(saved.name)
            # An older setuptools lists them only here, with the extras' under headings.
            listed = [
                f"\n{path.read_text()}".partition("\n[")[0]
                for path in unpacked()[0].parent.glob("*.egg-info/requires.txt")
            ]
        needs = metadata.get_all("Requires-Dist") or [line for text in listed for line in text.splitlines()]
        return [each for each in needs if each and not re.search(r"\bextra\s*==", each)]
