"""Each playbook in cases/ must do under clusterctl what it was recorded to do under ansible-core."""

import difflib
import json
import subprocess

import pytest

import oracle
from harness import find_oldest_python

pytestmark = [pytest.mark.root, pytest.mark.slow]


@pytest.fixture(scope="session")
def python_to_lend(tmp_path_factory):
    """Beside the labs, so that each can have links to its files."""
    if not (python := find_oldest_python()):
        return None
    copy = tmp_path_factory.mktemp("python")
    subprocess.run(["cp", "-aT", python.parent.parent, copy], check=True)
    return copy / "bin" / python.name


def as_lines(passes):
    return [f"{name}, {where}: {line!r}" for name, seen in passes.items() for where in seen for line in seen[where]]


def require_same(folder, case, python=None):
    recorded = json.loads((oracle.RECORDED / f"{case.name}.json").read_text())["passes"]
    observed = oracle.observe(folder, oracle.under_clusterctl, case, python)
    expected = {name: recorded[name] for name in case.passes}
    differences = list(difflib.unified_diff(*map(as_lines, (expected, observed)), "ansible", "clusterctl", n=0))
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)


def kind_of(case):
    return "language" if case.about != "modules" else "installs" if "apt-get" in case.prepare else "modules"


def cases(kind):
    return [name for name in oracle.case_names() if kind_of(oracle.Case.read(name)) == kind]


class TestModulesThatNeedPackages:  # Each class can run beside the rest of this file.
    @pytest.mark.parametrize("case", cases("installs"))
    def test_same_as_ansible(self, tmp_path, case, python_to_lend):
        require_same(tmp_path, oracle.Case.read(case), python_to_lend)


@pytest.mark.parametrize("case", cases("language"))
def test_the_language_is_the_same_as_ansibles(tmp_path, case):
    require_same(tmp_path, oracle.Case.read(case))


class TestModules:
    @pytest.mark.parametrize("case", cases("modules"))
    def test_same_as_ansible(self, tmp_path, case, python_to_lend):
        require_same(tmp_path, oracle.Case.read(case), python_to_lend)

    def test_the_oldest_python_is_really_used(self, tmp_path, oldest_python):
        with pytest.raises(pytest.fail.Exception, match="/lent-python/bin/"):
            require_same(tmp_path, oracle.Case.read("templating"), oldest_python)
