"""Which build of torch a node gets."""

import ast
import importlib.util
from pathlib import Path

import pytest

from clusterctl.environments import torch_builds
from clusterctl.environments.config import ConfigReader


def node(driver="", *capabilities, machine="x86_64", has=""):
    torch = {"default": has} if has else {}
    return {"machine": machine, "driver": driver, "capabilities": list(capabilities), "cuda": "", "torch": torch}


V100, H100, B200 = node("580.95.05", "7.0"), node("580.95.05", "9.0"), node("580.95.05", "10.0")


@pytest.mark.parametrize(
    ("nodes", "builds"),
    [
        ([node()], [""]),
        ([node(has="2.13.0+cpu")], [""]),
        ([H100], [""]),
        ([V100], ["cu126"]),
        ([node("570.86.15", "9.0")], ["cu126"]),
        ([node("535.104.05", "8.9")], ["cu126"]),
        ([node("535.104.05", "6.1")], ["cu126"]),
        ([node("570.86.15", "10.0")], ["cu129"]),
        ([node("580.95.05", "10.3")], [""]),
        ([node("580.95.05", "7.0", "9.0")], ["cu126"]),
        ([node("550.54.15", "9.0", machine="aarch64")], ["cu126"]),
        ([node(), V100, H100], ["cu126"] * 3),
        ([V100, B200, node()], ["cu126", "", ""]),
        ([node("470.82.01"), V100], ["cu126"] * 2),
        ([node("580.95.05", "9.0", has="2.13.0+cu126"), H100], ["cu126"] * 2),
        ([node(has="2.13.0+cu126")], ["cu126"]),
        ([node("570.86.15", "9.0", has="2.13.0")], ["cu126"]),
        ([node("580.95.05", "9.0", has="2.13.0+cu126"), B200], ["cu130"] * 2),
        ([node("580.95.05", "9.0", has="2.13.0+cpu")], ["cu130"]),
    ],
)
def test_the_choice(nodes, builds):
    assert list(torch_builds.choose("default", dict(enumerate(nodes))).values()) == builds


@pytest.mark.parametrize(
    "gpus", [node("470.82.01"), node("535.104.05", "3.7"), node("580.95.05", "7.0", "12.0"), node("580.1", "13.0")]
)
def test_no_build_fits(gpus):
    assert torch_builds.advice(gpus).startswith("No build of torch 2.13.0 fits the driver")


# From the CUDA support matrix of 2.13 in PyTorch's RELEASE.md, with NVIDIA's oldest driver for each CUDA.
RELEASE_NOTES = {"cu126": (525, {"7.0", "9.0"}), torch_builds.ON_PYPI: (580, {"9.0", "10.0"})}


@pytest.mark.parametrize("capability", ["7.0", "9.0", "10.0"], ids=["V100", "H100", "B200"])
@pytest.mark.parametrize("driver", [535, 550, 580])
def test_the_build_is_one_that_the_release_notes_support(driver, capability):
    gpus = node(f"{driver}.54.15", capability)
    supported = [name for name, (oldest, runs) in RELEASE_NOTES.items() if driver >= oldest and capability in runs]
    if (driver, capability) in ((535, "10.0"), (550, "10.0")):
        assert not supported and "Upgrade the driver" in torch_builds.advice(gpus)
    else:
        assert torch_builds.choose("default", {"node": gpus})["node"] in supported


def test_the_table_is_torchs_own():
    if not (spec := importlib.util.find_spec("torch")):
        pytest.skip("there is no torch")
    assert f"'{torch_builds.TORCH_RELEASE}" in Path(spec.origin).with_name("version.py").read_text()
    source = ast.parse((Path(spec.origin).parent / "cuda/__init__.py").read_text())
    tables = {each.target.id: each.value for each in source.body if isinstance(each, ast.AnnAssign)}
    theirs = ast.literal_eval(tables["PYTORCH_RELEASES_CODE_CC"])
    assert {f"cu{cuda.replace('.', '')}": codes for cuda, codes in theirs.items()} == {
        name: {machine: set(codes) for machine, codes in build.compiled_for.items()}
        for name, build in torch_builds.BUILDS.items()
        if name
    }


@pytest.mark.parametrize(
    ("variables", "packages", "pip_args"),
    [
        ({}, ["torch==2.13.0+cu126"], ["--extra-index-url", "https://a.invalid/cu126"]),
        ({"clusterctl_torch_build": "cpu"}, ["torch==2.13.0+cpu"], ["--extra-index-url", "https://a.invalid/cpu"]),
        ({"clusterctl_pip_args": "-f /wheels"}, ["torch==2.13.0"], ["-f", "/wheels"]),
        ({"clusterctl_packages": "torch==2.9.1"}, ["torch==2.9.1"], []),
    ],
)
def test_what_the_user_chose_stands(variables, packages, pip_args):
    settings = {"clusterctl_wheels_from": "nodes", "clusterctl_packages": "torch==2.13.0"}
    settings |= {"clusterctl_torch_index": "https://me:sesame@a.invalid/"} | variables
    reader = ConfigReader(Path(), [])
    reader.read("node", settings, {})
    config = reader.for_gpus({"node": V100})["node"]
    assert [config["definitions"]["default"][key] for key in ("packages", "pip_args")] == [packages, pip_args]
