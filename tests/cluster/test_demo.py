import re

import pytest


@pytest.mark.slow
def test_the_demo_trains_across_two_nodes_and_tidies_up(user):
    done = user("demo", "--kind", "loopback")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", done.stdout)]
    assert losses[0] > 5 and losses[-1] < 1
    assert "2 ranks on node[1-2]" in done.stderr
    assert [path for path in (*user.home.rglob("*"), *user.cwd.rglob("*")) if path.is_file()] == []
