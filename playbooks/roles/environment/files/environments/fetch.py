"""On the controller: gather all that an order needs into one folder, for nodes that cannot download."""

from __future__ import annotations

import functools
import json
import os
import shutil
import tempfile
from pathlib import Path

from environments import checkouts, conda, needs, pinning, requirement_files
from environments.downloads import download
from environments.installed import write_json
from environments.look import find_conda
from environments.model import (
    Bundle,
    CondaPackage,
    Definition,
    Order,
    Problem,
    Setup,
    Step,
    digest,
    explain,
    package_name,
)
from environments.programs import Failed, Shop, alone_in, open_shop, run
from environments.wheelhouse import Wheelhouse, as_node

# Up to the last release that runs on Python 3.8. It starts environments on nodes that lack ensurepip.
_FIRST_PIP = "pip>=22.2,<=25.0.1"
_SHOWN_LINES = 5
# Part of a cached folder's name. Those of version 1 may hold older releases than pip would choose.
_CACHE_VERSION = 2


def main(cache: str, name: str, setups: list[Setup], orders: list[Order]) -> list[Bundle | None]:
    """A failure is for the nodes of that order to report, so that the others go on."""
    return [_bundle(Path(cache), name, setups[order["setup"]], order) for order in orders]


def _bundle(cache: Path, name: str, setup: Setup, order: Order) -> Bundle | None:
    if not setup["through_controller"]:
        return None
    definition, access = setup["definitions"][name], setup["access"]
    origins = definition["pip_args"], definition["conda_channels"], access["pip_index"], access["conda_mirror"]
    home = cache / digest(
        _CACHE_VERSION, definition["fingerprint"], definition["source_only"], order["platform"], origins
    )
    bundle = Bundle(folder=str(home / "sent"), conda=[], problem="")
    try:
        with alone_in(home), open_shop(access) as shop:
            if definition["kind"] == "conda":
                bundle["conda"] = _fetch_conda(home, definition, order, shop, setup["cuda"])
            _fetch_the_rest(home, definition, order, conda.python_of(bundle["conda"]), shop)
    except Failed as failure:
        # Without the advice, which is for a node.
        lines = failure.output.strip().splitlines()
        retries = [f"No answer: {line.partition('broken by ')[2]}" for line in lines if "Retrying (Retry" in line]
        others = [line for line in lines if "Retrying (Retry" not in line]
        bundle["problem"] = "\n".join([failure.what, *retries[-1:], *others[-_SHOWN_LINES:]])
    except (Problem, OSError) as error:
        bundle["problem"] = explain(error)
    return bundle


def _fetch_conda(home: Path, definition: Definition, order: Order, shop: Shop, cuda: str) -> list[CondaPackage]:
    here, access = os.uname(), shop.access
    own_platform, node_platform = conda.subdir(here.machine, here.sysname), conda.subdir(order["platform"]["machine"])
    own = find_conda("")

    def micromamba(platform_name: str) -> str:
        if own and Path(own).name == "micromamba" and platform_name == own_platform and _is_program(own):
            return own
        kept = home.parent / f"micromamba-{access['micromamba_sha256'].get(platform_name, '')[:16]}"
        return conda.fetch_micromamba(platform_name, kept / "micromamba", access)

    packages = conda.locked(definition, order["guide"], order["platform"], order["is_strict"])
    solution = home / f"conda-{digest(order['guide'] and order['guide']['conda'], cuda)}.json"
    if not packages and not solution.exists():
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            program = own or micromamba(own_platform)
            # conda chooses builds by the GPU driver, which would be the controller's.
            as_there = shop._replace(env={"CONDA_OVERRIDE_CUDA": cuda, **shop.env}) if cuda else shop
            write_json(
                solution, conda.solve(program, definition, order["guide"], order["platform"], as_there, Path(scratch))
            )
    packages = packages or json.loads(solution.read_text())
    for package in packages:
        target = home.joinpath("sent/conda", *package["url"].split("/")[-2:])
        download(conda.address(package, definition, access), target, package["sha256"] or package["md5"], access)
    if order["needs_conda"] and not (home / "sent/micromamba").exists():
        shutil.copyfile(micromamba(node_platform), home / "micromamba.partial")
        (home / "micromamba.partial").replace(home / "sent/micromamba")
    return packages


def _is_program(path: str) -> bool:
    """And not a version manager's script."""
    with open(path, "rb") as file:
        return file.read(2) != b"#!"


def _fetch_the_rest(home: Path, definition: Definition, order: Order, conda_python: str, shop: Shop) -> None:
    platform, sent, guide = order["platform"].copy(), home / "sent", order["guide"]
    platform["python"] = conda_python or platform["python"]
    wheels = Wheelhouse(sent / "wheels", platform, definition["pip_args"], shop)
    wanted = [pinning.pins_for(step, guide, order["is_strict"]) for step in definition["steps"]]
    had = wheels.versions()
    lacking = [name for pins in wanted for name, version in pins.items() if version not in had.get(name, [version])]
    complete = home / f"complete-{platform['python']}"
    if complete.exists() and not lacking:
        return
    complete.unlink(missing_ok=True)
    wheels.drop_partial_files()
    if definition["kind"] == "venv":
        argv = [*as_node(platform), "--dest", str(sent / "pip"), *definition["pip_args"], _FIRST_PIP]
        run(argv, shop.env, what="pip download")
    requirement_files.write(definition["files"], shop.private)
    with tempfile.TemporaryDirectory(dir=home) as scratch:
        for checkout in definition["checkouts"]:
            checkouts.clone(checkout, Path(scratch, checkout["name"]), shop)
            checkouts.pack(Path(scratch, checkout["name"]), sent / "checkouts" / f"{checkout['name']}.tar")
        for step in definition["steps"]:
            folder = Path(scratch, step["checkout"]) if step["checkout"] else shop.private
            _fetch_for(step, folder, definition, order, wheels, shop)
    complete.touch()


def _fetch_for(step: Step, folder: Path, definition: Definition, order: Order, wheels: Wheelhouse, shop: Shop) -> None:
    if not (command := pinning.index_command(step["argv"])):
        return
    install = needs.parse(command[1:])
    pins = pinning.pins_for(step, order["guide"], order["is_strict"])
    firm, loose = (pins, {}) if order["is_strict"] else ({}, pins)
    named = list(install.named)
    if not install.is_isolated:
        wanted = [need for each in named for need in wheels.download_source(each, firm, loose)]
        named = [each for each in wanted if each in named or "--no-deps" not in install.options]
    for project in install.projects:
        tools, dependencies = needs.of_project(project, folder, install, shop)
        named += dependencies
        if tools:
            wheels.download(tools, {}, {})
    mentioned = {
        package_name(each): each.split(" --")[0].strip(" \\") for each in needs.lines_of(install, folder) + named
    }
    for name in definition["source_only"]:
        if name in mentioned or name not in wheels.versions():
            pinning.holding(functools.partial(wheels.build, mentioned.get(name, name)), firm, loose, shop.private)
    if named or install.files:
        wheels.download([*install.options, *install.files, *named], firm, loose, folder)
