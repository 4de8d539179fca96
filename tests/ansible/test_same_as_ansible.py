"""Each playbook in cases/ must do under clusterctl what it was recorded to do under ansible-core."""

import difflib
import json

import pytest

import oracle

pytestmark = [pytest.mark.root, pytest.mark.slow]


def as_lines(passes):
    return [f"{name}, {where}: {line!r}" for name, seen in passes.items() for where in seen for line in seen[where]]


@pytest.mark.parametrize("case", oracle.case_names())
def test_same_as_ansible(tmp_path, case):
    recorded = json.loads((oracle.RECORDED / f"{case}.json").read_text())["passes"]
    observed = oracle.observe(tmp_path, oracle.under_clusterctl, oracle.Case.read(case))
    differences = list(difflib.unified_diff(*map(as_lines, (recorded, observed)), "ansible", "clusterctl", n=0))
    if differences:
        pytest.fail("\n".join(differences), pytrace=False)
