"""Gathering all that an install needs into one folder, which is then sent to the nodes."""

from __future__ import annotations

import functools
import json
import os
import tempfile
from pathlib import Path

from clusterctl.node.environments import checkouts, conda, constraints, requirement_files
from clusterctl.node.environments.installed import find_conda
from clusterctl.node.environments.model import Bundle, CondaPackage, Definition, InstallPlan, NodeConfig, Step, digest
from clusterctl.node.environments.offline import dependencies
from clusterctl.node.environments.offline.wheelhouse import Wheelhouse, as_node
from clusterctl.node.environments.runner import ProgramFailed, Runner, locked_folder, open_runner
from clusterctl.node.files import replacing, write_json
from clusterctl.node.modules.packages.requirements import project_of
from clusterctl.node.modules.task import Result, Task
from clusterctl.node.refusal import Refusal, problem_of

# Up to the last release that runs on Python 3.8. It starts environments on nodes that lack ensurepip.
_FIRST_PIP = "pip>=22.2,<=25.0.1"
_SHOWN_LINES = 5
# Part of a cached folder's name. Those of version 1 may hold older releases than pip would choose.
_CACHE_VERSION = 2


def fetch(task: Task, cache: str, name: str, config: NodeConfig, plan: InstallPlan) -> Result:
    """A failure is kept in the bundle, so that each node which needs that reports it."""
    definition, access = config["definitions"][name], config["access"]
    origins = definition["pip_args"], definition["conda_channels"], access["pip_index"], access["conda_mirror"]
    key = digest(_CACHE_VERSION, definition["fingerprint"], definition["source_only"], plan["platform"], origins)
    home = Path(cache, key)
    bundle = Bundle(folder=str(home / "sent"), conda=[], problem="")
    try:
        with locked_folder(task, home), open_runner(task, access) as runner:
            if definition["kind"] == "conda":
                bundle["conda"] = _fetch_conda(home, definition, plan, runner, config["cuda"])
            _fetch_for_pip(home, definition, plan, conda.python_of(bundle["conda"]), runner)
    except ProgramFailed as failure:
        # Without the advice, which is for a node.
        lines = failure.output.strip().splitlines()
        retries = [f"No answer: {line.partition('broken by ')[2]}" for line in lines if "Retrying (Retry" in line]
        others = [line for line in lines if "Retrying (Retry" not in line]
        bundle["problem"] = "\n".join([failure.what, *retries[-1:], *others[-_SHOWN_LINES:]])
    except (Refusal, OSError) as error:
        bundle["problem"] = problem_of(error)
    return {"bundle": bundle}


def _fetch_conda(
    home: Path, definition: Definition, plan: InstallPlan, runner: Runner, cuda: str
) -> list[CondaPackage]:
    here, reference = os.uname(), plan["reference"]
    own_platform, node_platform = conda.subdir(here.machine, here.sysname), conda.subdir(plan["platform"]["machine"])
    own = find_conda("", runner.env)

    def micromamba(platform_name: str) -> str:
        if own and Path(own).name == "micromamba" and platform_name == own_platform and _is_program(own):
            return own
        return conda.fetch_micromamba(platform_name, home.with_name("micromamba"), runner)

    packages = conda.locked(definition, plan)
    solution = home / f"conda-{digest(reference and reference['conda'], cuda)}.json"
    if not packages and not solution.exists():
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            program = own or micromamba(own_platform)
            # conda chooses builds by the GPU driver, which would be the controller's.
            as_there = runner._replace(env={"CONDA_OVERRIDE_CUDA": cuda, **runner.env}) if cuda else runner
            write_json(solution, conda.solve(program, definition, plan, as_there, Path(scratch)))
    packages = packages or json.loads(solution.read_text())
    for package in packages:
        url, target = conda.address(package, definition, runner.access), conda.in_bundle(package, home / "sent")
        conda.download(url, target, package["sha256"] or package["md5"], runner)
    if plan["needs_conda"] and not (home / "sent/micromamba").exists():
        with replacing(home / "sent/micromamba", 0o666) as file:
            file.write(Path(micromamba(node_platform)).read_bytes())
    return packages


def _is_program(path: str) -> bool:
    """And not a version manager's script."""
    with open(path, "rb") as file:
        return file.read(2) != b"#!"


def _fetch_for_pip(home: Path, definition: Definition, plan: InstallPlan, python: str, runner: Runner) -> None:
    platform, sent = plan["platform"].copy(), home / "sent"
    platform["python"] = python or platform["python"]
    wheels = Wheelhouse(sent / "wheels", platform, definition["pip_args"], runner)
    wanted = [pins for step in definition["steps"] for pins in constraints.pins_for(step, plan)]
    had = wheels.versions()
    lacking = [name for pins in wanted for name, version in pins.items() if version not in had.get(name, [version])]
    complete = home / f"complete-{platform['python']}"
    if complete.exists() and not lacking:
        return
    complete.unlink(missing_ok=True)
    wheels.drop_partial_files()
    if definition["kind"] == "venv":
        argv = [*as_node(platform), "--dest", str(sent / "pip"), *definition["pip_args"], _FIRST_PIP]
        runner.run(argv, "pip download")
    requirement_files.write(definition["files"], runner.private)
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        for checkout in definition["checkouts"]:
            checkouts.clone(checkout, Path(scratch, checkout["name"]), runner)
            checkouts.pack(Path(scratch, checkout["name"]), sent / "checkouts" / f"{checkout['name']}.tar")
        for step in definition["steps"]:
            folder = Path(scratch, step["checkout"]) if step["checkout"] else runner.private
            _fetch_for(step, folder, definition, plan, wheels, runner)
    complete.touch()


def _fetch_for(
    step: Step, folder: Path, definition: Definition, plan: InstallPlan, wheels: Wheelhouse, runner: Runner
) -> None:
    if not (command := constraints.index_command(step["argv"])):
        return
    install = dependencies.parse(command[1:])
    strict, loose = constraints.pins_for(step, plan)
    named = list(install.named)
    if not install.is_isolated:
        wanted = [need for each in named for need in wheels.download_source(each, strict, loose)]
        named = [each for each in wanted if each in named or "--no-deps" not in install.options]
    for project in install.projects:
        tools, needed = dependencies.of_project(project, folder, install, runner)
        named += needed
        if tools:
            wheels.download(tools, {}, {})
    lines = dependencies.lines_of(install, folder) + named
    mentioned = {project_of(each): each.split(" --")[0].strip(" \\") for each in lines}
    for name in definition["source_only"]:
        if name in mentioned or name not in wheels.versions():
            build = functools.partial(wheels.build, mentioned.get(name, name))
            constraints.with_constraints(build, strict, loose, runner.private)
    if named or install.files:
        wheels.download([*install.options, *install.files, *named], strict, loose, folder)
