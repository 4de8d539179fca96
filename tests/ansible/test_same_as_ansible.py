"""Each playbook in cases/ must do under clusterctl what it was recorded to do under ansible-core."""

import json

import pytest

import oracle
from harness import Lab

pytestmark = [pytest.mark.root, pytest.mark.slow]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("oracle"), "light", len(oracle.NODES)) as lab:
        yield lab


@pytest.mark.parametrize("case", sorted(path.stem for path in oracle.CASES.glob("*.yml")))
def test_same_as_ansible(lab, case):
    recorded = json.loads((oracle.RECORDED / f"{case}.json").read_text())["passes"]
    for name, observed in oracle.observe(lab, oracle.under_clusterctl, case).items():
        for aspect, value in observed.items():
            assert value == recorded[name][aspect], f"the {aspect} differ in the pass '{name}'"
