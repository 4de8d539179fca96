"""Which releases and builds an environment gets."""

import subprocess
import sys
import sysconfig

import pytest

from harness import with_gpus
from package_sources import BACKEND, Sources, controller_variables, project

pytestmark = pytest.mark.slow

exec(BACKEND, backend := {})
# A stand-in for torch, which refuses a driver that is too old for it in the real one's words.
TORCH = """
import types
def init():
    if "+cu126" not in VERSION:
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 12080).")
cuda = types.SimpleNamespace(init=init, device_count=lambda: 1, get_device_name=str)
def ones(count, device):
    return types.SimpleNamespace(sum=lambda: types.SimpleNamespace(item=lambda: count))
"""


@pytest.fixture
def sources(tmp_path_factory):
    with Sources(tmp_path_factory.mktemp("sources")) as sources:
        yield sources


@pytest.fixture
def bootstrap(user, lab, sources, tmp_path):
    def bootstrap(name, packages, status=0, **variables):
        user.env |= controller_variables(tmp_path / "cache")
        variables |= {"environments": {name: {"packages": packages}}, "wheels_from": "controller"}
        lab.admit(user, vars=sources.variables() | {f"clusterctl_{key}": value for key, value in variables.items()})
        return " ".join(user("bootstrap", "--tags", "environment", "--limit", "node1", status=status).stderr.split())

    return bootstrap


def version_of(lab, name, module):
    argv = [lab.home("node1") / f"clusterctl/envs/{name}/bin/python", "-c", f"import {module}; print({module}.VERSION)"]
    return subprocess.check_output(argv, text=True).strip()


def test_a_dependency_without_a_wheel_does_not_bring_an_old_release(bootstrap, lab, sources):
    sources.wheel("maker", "1.0")
    sources.source_package("grammar", project("grammar", "maker", ["maker"]))
    sources.wheel("settings", "0.11")
    sources.wheel("settings", "1.3", "grammar")
    bootstrap("pure", ["settings"])
    assert (version_of(lab, "pure", "settings"), version_of(lab, "pure", "grammar")) == ("1.3", "1.0")


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [("-py3-none-any.whl", "-py3-none-win32.whl", "would not run there"), ("import maker", "import gone", "fails")],
)
def test_a_release_that_the_controller_cannot_build_is_refused(bootstrap, lab, sources, old, new, reason):
    sources.wheel("maker", "1.0")
    sources.wheel("native", "0.1")
    files = project("native", "maker", ["maker"])
    sources.source_package("native", files | {"backend.py": files["backend.py"].replace(old, new)})
    stderr = bootstrap("native", ["native"], status=1)
    assert "pip chooses native-1.0.tar.gz, which has no wheel for the node" in stderr and reason in stderr
    assert not (lab.home("node1") / "clusterctl/envs/native").exists()


def test_a_torch_that_cannot_use_the_gpus_is_no_success_and_is_replaced(bootstrap, lab, sources):
    for folder, version in (("simple", "2.13.0"), ("whl/cu126", "2.13.0+cu126")):
        (shelf := sources.folder / folder / "torch").mkdir(parents=True)
        backend["wheel"](shelf, "torch", version, TORCH)
    index = {"torch_index": f"{sources.url}/whl"}
    with with_gpus(lab, node1={"driver_version": "570.86.15", "compute_cap": "9.0"}):
        stderr = bootstrap("train", ["torch==2.13.0"], status=1, pip_args=["--find-links", str(sources.folder)])
        assert "train: torch 2.13.0 cannot use this node's GPUs: The NVIDIA driver on your system is too old" in stderr
        assert "fits in the build cu126 or cu129" in stderr
        bootstrap("train", ["torch==2.13.0"], **index)
        assert version_of(lab, "train", "torch") == "2.13.0+cu126"
    with with_gpus(lab, node1={"driver_version": "580.95.05", "compute_cap": "9.0"}):
        assert "changed" not in bootstrap("train", ["torch==2.13.0"], **index)


def test_gpus_without_a_driver_are_no_success_unless_the_user_says_so(user, lab):
    """With the real torch of the tests' own environment."""
    (folder := lab.home("node2") / "clusterctl/envs/real").parent.mkdir(parents=True, exist_ok=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    library = next(folder.glob("lib/*/site-packages"))
    (library / "ours.pth").write_text(sysconfig.get_path("purelib"))
    (library / "torch-2.13.0.dist-info").mkdir()
    lab.admit(user, vars={"clusterctl_packages": [], "clusterctl_environments": {"real": {"packages": ["torch"]}}})
    arguments = ("bootstrap", "--tags", "environment", "--limit", "node2", "-e", '{"has_nvidia": true}')
    stderr = " ".join(user(*arguments, status=1).stderr.split())
    assert "real: torch 2.13.0 cannot use this node's GPUs" in stderr and "No NVIDIA driver works here" in stderr
    assert "No module" not in stderr
    user(*arguments, "-e", "clusterctl_torch_check=false")
