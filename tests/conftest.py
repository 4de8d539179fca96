import os
import signal
import sys

import pytest
from hypothesis import settings

from harness import Lab, User, find_oldest_python

settings.register_profile("seeded", derandomize=True, max_examples=150, deadline=None, database=None)
settings.register_profile("long", settings.get_profile("seeded"), max_examples=20_000)
settings.load_profile("seeded")

# In a shell's background it is ignored, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Each takes a minute or more, and begun late it would run on alone at the end.
LONGEST_FIRST = """
    machines containers same_as_ansible restarts gpu_roles trainers lifetime pretrain_gpt environments one_gang
    recipe_runs network_faults zero_survives slurm bare_machines simulation
""".split()  # noqa: SIM905
# Beside the unit tests, `scripts/test --quick` takes these of tests/cluster: the main path of each kind of command.
QUICK_ON_NODES = {"api", "connection", "exec", "file_transfers", "job_features", "launch", "logs", "playbooks"}


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: run by scripts/test --quick; conftest.py chooses these")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def topic(item):
        return item.path.stem.removeprefix("test_")

    def turn(item):
        if topic(item) in LONGEST_FIRST:
            return LONGEST_FIRST.index(topic(item))
        return len(LONGEST_FIRST) + (item.path.parent.name == "unit")  # These are short, and fill the end evenly.

    items.sort(key=turn)
    for item in items:
        is_light = not any(map(item.get_closest_marker, ("slow", "root", "rig")))
        if is_light and (item.path.parent.name != "cluster" or topic(item) in QUICK_ON_NODES):
            item.add_marker("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and (sys.platform != "linux" or os.geteuid() != 0):
        reason = "machine and light lab nodes need root on Linux"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("loopback"), "loopback", 2) as lab:
        yield lab


@pytest.fixture
def ctl(user, lab):
    """A user with the two loopback nodes as ./inventory.yaml."""
    return lab.admit(user)


@pytest.fixture(scope="session")
def oldest_python():
    if not (python := find_oldest_python()):
        reason = "there is no Python 3.8: install micromamba, with which scripts/test fetches one"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return python
