"""What the real micromamba is told when it chooses packages."""

import json
import os
import shutil
from pathlib import Path

import pytest

from clusterctl.environments.config import ConfigReader
from clusterctl.node.environments import conda
from clusterctl.node.environments.offline.bundle import fetch
from clusterctl.node.environments.runner import open_runner
from package_sources import QUIET_TASK, Sources

PLATFORM = {"machine": os.uname().machine, "glibc": "2.36", "python": ""}
PLAN = {"platform": PLATFORM, "reference": None, "is_strict": False, "needs_conda": False}


@pytest.fixture
def micromamba():
    if not (found := shutil.which("micromamba")):
        pytest.fail("there is no micromamba") if os.environ.get("CI") else pytest.skip("there is no micromamba")
    return found


@pytest.fixture
def sources(tmp_path):
    with Sources(tmp_path / "served") as sources:
        for name in ("python", "pip"):
            sources.conda_package(name, "1.0", {})
        yield sources


def config_for(definition, gpus=None, **variables):
    settings = {"clusterctl_wheels_from": "controller", "clusterctl_environments": {"mine": definition}} | variables
    reader = ConfigReader(Path(), [])
    config = reader.read("node", settings, {})
    return reader.for_gpus(gpus)["node"] if gpus else config


def test_a_channels_token_is_in_no_argument(micromamba, sources, tmp_path):
    shutil.copytree(sources.folder / "conda", sources.folder / "t/hush-hush")
    (program := tmp_path / "micromamba").write_text(f'#!/bin/sh\necho "$@" >"$0.arguments"\nexec {micromamba} "$@"\n')
    program.chmod(0o755)
    config = config_for({"kind": "conda", "conda_channels": [f"{sources.url}/t/hush-hush/conda-forge"]})
    with open_runner(QUIET_TASK, config["access"]) as runner:
        chosen = conda.solve(str(program), config["definitions"]["mine"], PLAN, runner, tmp_path / "scratch")
    assert sorted(each["name"] for each in chosen) == ["pip", "python"]
    assert "hush" not in (tmp_path / "micromamba.arguments").read_text() + json.dumps(chosen)


def test_the_controller_chooses_for_the_nodes_driver(micromamba, sources, tmp_path):
    for version in ("1.0", "2.0"):
        sources.conda_package("kernels", version, {})
    (listing,) = sources.folder.glob("conda/conda-forge/linux-*/repodata.json")
    index = json.loads(listing.read_text())
    index["packages"]["kernels-2.0-0.tar.bz2"]["depends"] = ["__cuda >=12"]
    listing.write_text(json.dumps(index))
    gpus = {"machine": "x86_64", "driver": "550.54.15", "capabilities": ["9.0"], "cuda": "12.4", "torch": {}}
    definition = {"kind": "conda", "conda_packages": ["kernels"]}
    config = config_for(definition, {"node": gpus}, clusterctl_conda_mirror=f"{sources.url}/conda")
    bundle = fetch(QUIET_TASK, str(tmp_path / "cache"), "mine", config, PLAN)["bundle"]
    assert {each["name"]: each["version"] for each in bundle["conda"]}.get("kernels") == "2.0", bundle["problem"]
