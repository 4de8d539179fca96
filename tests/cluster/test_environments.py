"""Environments on nodes that download for themselves, and on nodes that have no route out."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml

from harness import Lab, User, eventually
from package_sources import PASSWORD, Sources, controller_variables, project

pytestmark = pytest.mark.slow

NOTE_BUILD = "import os, sys; print(sys.prefix, os.environ['FLAVOUR'], file=open('../builds', 'a'))"
SHOW = "import tiny, leaf, listed, tool; print(tiny.VERSION, leaf.VERSION, listed.VERSION, tool.BUILT_WITH)"


class Cluster:
    def __init__(self, lab, sources, folder, **variables):
        self.lab, self.sources, self.user = lab, sources, User(folder)
        self.user.env |= controller_variables(folder / "cache")
        self.variables = yaml.safe_load(lab.inventory.read_text())["vars"] | sources.variables() | variables
        self.user.write("requirements.txt", "# Ours\n-r more/inner.txt\n")
        self.user.write("more/inner.txt", "listed\n")
        for name, *requires in (("tiny", "leaf"), ("leaf",), ("listed",), ("maker",), ("extra",)):
            sources.wheel(name, "1.0", *requires)
        inner = sources.commit("inner", {"part": "of a submodule"})
        checkout = sources.commit("tool", project("tool", "maker", ["maker"], ["extra"]), {"inner": inner["commit"]})
        sources.wheel("wheel", "1.0")
        self.checkout = checkout | {
            "env": {"FLAVOUR": "plain"},
            "build": [["python", "-c", NOTE_BUILD], ["pip", "install", "."]],
        }
        self.definition = {"packages": ["tiny"], "requirements": ["requirements.txt"], "checkouts": [self.checkout]}

    def define(self, **environments):
        self.lab.admit(self.user, vars=self.variables | {"clusterctl_environments": environments})

    def bootstrap(self, *arguments, status=0):
        done = self.user("bootstrap", "--tags", "environment", "--stream", *arguments, status=status)
        assert "sesame" not in done.stdout + done.stderr
        return done.stderr

    def assert_settled(self):
        self.sources.requests.clear()
        counts = self.user.json("bootstrap", "--tags", "environment")["nodes"]
        assert [each["changed"] for each in counts.values()] == [0, 0]
        assert not self.sources.requests

    def python(self, node, name, *arguments):
        return self.lab.ssh(node, [f"clusterctl/envs/{name}/bin/python", *arguments]).strip()

    def files(self):
        return [self.lab.ssh(node, "find . -printf '%p %s %T@\\n'") for node in ("node1", "node2")]


@pytest.fixture
def sources(tmp_path_factory):
    with Sources(tmp_path_factory.mktemp("sources")) as sources:
        yield sources


@pytest.fixture
def cluster(lab, sources, tmp_path):
    return Cluster(lab, sources, tmp_path, clusterctl_wheels_from="nodes")


@pytest.fixture
def micromamba():
    if not (found := shutil.which("micromamba")):
        pytest.fail("there is no micromamba") if os.environ.get("CI") else pytest.skip("there is no micromamba")
    return Path(found)


def test_a_venv_is_finished_after_an_interruption_and_a_later_node_gets_the_same(cluster, lab, sources):
    hang = "import os, time; os.path.exists('../go') or (open('../pid', 'w').write(str(os.getpid())), time.sleep(99))"
    cluster.checkout["build"].insert(1, ["python", "-c", hang])
    cluster.define(mine=cluster.definition)
    before = cluster.files()
    assert "mine: it is not made yet" in cluster.bootstrap("--check", "--diff")
    assert cluster.files() == before and not sources.requests

    first, second = (lab.home(node) / "clusterctl" for node in ("node1", "node2"))
    with cluster.user.start("bootstrap", "--tags", "environment", "--limit", "node1") as bootstrap:
        pid = first / "src/mine/pid"
        build = psutil.Process(int(eventually(lambda: pid.exists() and pid.read_text())))
        assert not any("sesame" in str(each.cmdline()) for each in (build, *build.parents()[:2]))
        for process in (bootstrap, build.parent(), build):
            process.send_signal(signal.SIGKILL)
    assert (first / "envs/mine.unfinished").exists()
    for root in (first, second):
        (root / "src/mine").mkdir(parents=True, exist_ok=True)
        (root / "src/mine/go").touch()
    cluster.bootstrap("--limit", "node1")

    for name in ("tiny", "leaf", "listed", "extra"):
        sources.wheel(name, "2.0", *(["leaf"] if name == "tiny" else []))
    assert "Install the environment mine: node2 changed" in cluster.bootstrap("--limit", "node2")
    for node, root in (("node1", first), ("node2", second)):
        assert cluster.python(node, "mine", "-c", f"{SHOW}; import extra; print(extra.VERSION)").split() == ["1.0"] * 5
        assert (root / "src/mine/builds").read_text() == f"{root}/envs/mine plain\n"
        assert (root / "src/mine/tool/inner/part").exists()
        assert not (root / "envs/mine.unfinished").exists()
        assert subprocess.run(["grep", "-rqs", "sesame", root / "src", *root.glob("envs/*/*.json")]).returncode == 1
    cluster.assert_settled()

    cluster.python("node1", "mine", "-m", "pip", "install", "--no-index", "-Uf", sources.folder / "simple/leaf", "leaf")
    assert "node1: mine: leaf is 2.0, and node2 has 1.0" in cluster.bootstrap()
    assert cluster.python("node1", "mine", "-c", SHOW) == "1.0 1.0 1.0 1.0"

    (second / "src/mine/tool/backend.py").write_text("# My own")
    cluster.checkout |= sources.commit("tool", {"new": "file"}) | {"build": cluster.checkout["build"][:1]}
    cluster.define(mine=cluster.definition)
    assert "has changes that may be yours (backend.py)" in cluster.bootstrap(status=1)
    assert (second / "src/mine/tool/backend.py").read_text() == "# My own"
    assert (first / "src/mine/tool/new").exists()
    assert len((first / "src/mine/builds").read_text().splitlines()) == 2


def test_a_job_brings_a_conda_environment_whose_packages_can_change(cluster, lab, sources, micromamba):
    version = "{}.{}".format(*sys.version_info)
    sources.conda_python(os.path.realpath(sys.executable), version)
    activation = "etc/conda/activate.d/library.sh"
    sources.conda_package("library", "1.0", {activation: "FLAVOUR=conda", "first": ""})
    definition = cluster.definition | {"kind": "conda", "python": version, "conda_packages": ["library"]}
    cluster.user.write("jobs/train/environment.yaml", definition | {"requirements": ["../../requirements.txt"]})
    cluster.variables |= {"clusterctl_jobs": "train", "clusterctl_conda": str(micromamba)}
    cluster.variables |= sources.variables(proxied=True)
    cluster.define()
    assert "Choose the versions of the environment train: node1 changed" in cluster.bootstrap()
    assert all(path.startswith("http://") for path in sources.requests)
    folders = [lab.home(node) / "clusterctl/envs/train" for node in ("node1", "node2")]
    assert cluster.python("node2", "train", "-c", SHOW) == "1.0 1.0 1.0 1.0"
    assert (lab.home("node2") / "clusterctl/src/train/builds").read_text() == f"{folders[1]} conda\n"
    assert PASSWORD[-6:] not in "".join(path.read_text() for path in folders[1].glob("**/*.json"))

    sources.conda_package("library", "2.0", {"second": ""})
    sources.wheel("tiny", "2.0")
    cluster.assert_settled()
    cluster.define(train={"conda_packages": ["library=2"], "checkouts": []})
    cluster.bootstrap()
    assert [((each / "first").exists(), (each / "second").exists()) for each in folders] == [(False, True)] * 2
    assert cluster.python("node2", "train", "-c", "import tiny; print(tiny.VERSION)") == "1.0"


def test_a_default_environment_without_a_lock_is_left_as_it_is(cluster, lab, sources):
    for node in ("node1", "node2"):
        folder = lab.home(node) / "clusterctl/envs/default"
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        shutil.unpack_archive(next(sources.folder.glob("simple/leaf/*")), next(folder.glob("lib/*/site-*")), "zip")
    cluster.variables["clusterctl_packages"] = ["leaf==1.0"]
    cluster.define()
    before = cluster.files()
    cluster.assert_settled()
    assert cluster.files() == before


def test_a_typo_is_named_once_and_before_any_change(cluster):
    cluster.define(mine={"pakages": ["tiny"]})
    stderr = cluster.user("bootstrap", status=1).stderr
    assert "changed" not in stderr
    assert stderr.count("clusterctl_environments.mine.pakages: there is no such key. Did you mean 'packages'?") == 1


@pytest.mark.root
def test_nodes_without_a_route_get_everything_through_the_controller(sources, micromamba, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("light"), "light", 2) as lab:
        cluster = Cluster(lab, sources, tmp_path_factory.mktemp("user"))
        sources.conda_python("/usr/bin/python3", "3.11")
        sources.source_package("fast", project("fast", "tiny"))
        sources.wheel("listed", "1.0", "leaf; python_full_version == '3.11.0'", "absent; python_full_version < '3'")
        venv = cluster.definition | {"packages_without_isolation": ["fast"]}
        cluster.define(plain=venv, snake=cluster.definition | {"kind": "conda", "python": "3.11"})
        cluster.bootstrap("--limit", "node1")

        sources.wheel("leaf", "2.0")
        sources.conda_package("python", "3.11.1", {})
        shutil.rmtree(cluster.user.env["XDG_CACHE_HOME"])
        cluster.bootstrap()
        assert "default" not in lab.ssh("node2", "cat /proc/net/route; ip route", check=False)
        for name in ("plain", "snake"):
            assert cluster.python("node2", name, "-c", SHOW) == "1.0 1.0 1.0 1.0"
            assert lab.ssh("node2", f"cat clusterctl/src/{name}/tool/inner/part") == "of a submodule"
        assert cluster.python("node2", "plain", "-c", "import fast; print(fast.BUILT_WITH)") == "1.0"
        assert "python-3.11.0-0.json" in lab.ssh("node2", "ls clusterctl/envs/snake/conda-meta")
        assert lab.ssh("node2", "find clusterctl/envs/.work -type f -size +0") == ""
        cluster.assert_settled()
