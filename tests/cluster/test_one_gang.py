"""A run that may be alive is neither restarted nor cleaned. On light lab nodes, where a cut leaves processes going."""

import shutil

import pytest

from harness import Lab, eventually, processes_of

pytestmark = [pytest.mark.root, pytest.mark.slow]

QUICK = {"failure_timeout": "3s", "stop_grace": "0s"}
SLOW_SAVE = ("sh", "-c", 'echo "attempt $CLUSTERCTL_ATTEMPT"; touch weights; [ $RANK = 1 ] || sleep 600')


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("light"), "light", 2) as lab:
        yield lab


@pytest.fixture
def ctl(user, lab):
    yield lab.admit(user, nodes={node: {"ssh": {"connect_timeout": 2}} for node in ("node1", "node2")})
    lab("restore")


def with_rank_1_finished(ctl, lab):
    run = ctl.launch(*SLOW_SAVE, **QUICK)
    eventually(lambda: '"all_succeeded": true' in lab.ssh("node2", f"cat .local/state/*/runs/{run}/status.json"))
    return run


def test_while_the_last_rank_saves_beyond_a_cut_the_run_is_left_alone(ctl, lab):
    run = with_rank_1_finished(ctl, lab)
    lab("cut", "node1")
    status = ctl.json("wait", run, status=1)
    assert (status["state"], status["may_be_alive"]) == ("lost", True)
    assert "may still be running on node1" in ctl("restart", run, "--min-nodes", 1, status=1).stderr
    job = ctl.job("true", nodes="node2")
    assert "may still be running on node1" in ctl("launch", job, "--resume-from", run, status=1).stderr
    ctl("clean", "--yes", status=None)
    lab.ssh("node2", f"test -e clusterctl/{run}/weights")
    lab("restore")
    status = ctl.json("status", run)
    assert (status["state"], status["attempt"]) == ("running", 1)
    assert ctl.json("stop", run)["state"] == "stopped"


def test_when_its_node_dies_instead_force_settles_it(ctl, lab):
    run = with_rank_1_finished(ctl, lab)
    lab("kill", "node1")
    assert ctl.json("wait", run, status=1)["state"] == "lost"
    assert "add --force" in ctl("stop", run, status=1).stderr
    status = ctl.json("stop", run, "--force")
    assert (status["state"], status["may_be_alive"]) == ("lost", False)
    ctl("clean", run, "--yes", status=None)
    assert run not in lab.ssh("node2", "ls clusterctl")


def test_a_returned_nodes_old_record_is_not_believed(ctl, lab):
    run = ctl.launch("sleep", 600, **QUICK)
    lab("kill", "node1")
    ctl("wait", run, status=1)
    assert ctl.json("restart", run, "--min-nodes", 1, "--force")["nodes"] == ["node2"]
    shutil.rmtree(ctl.home / "state/clusterctl/last-launch")  # As on another laptop.
    lab("cut", "node2")
    lab("restore", "node1")
    assert "may have been restarted on node2" in ctl("restart", run, "--min-nodes", 1, status=1).stderr
    lab("restore")
    ctl("undrain", "node1")
    lab("cut", "node2")
    status = ctl.json("status", run)
    assert (status["state"], status["attempt"]) == ("unknown", 2)
    assert "may still be running on node2" in ctl("restart", run, "--min-nodes", 1, status=1).stderr
    lab("restore")
    assert len([each for each in processes_of(run) if each.name() == "sleep"]) == 1
    ctl("stop", run)


def test_a_stop_that_did_not_reach_the_last_rank_is_not_said_to_be_under_way(ctl, lab):
    run = with_rank_1_finished(ctl, lab)
    lab("cut", "node1")
    # Once node2's supervisor has left, no heartbeat can carry the stop across when the cut heals.
    ctl("wait", run, status=1)
    ctl("stop", run, status=1)
    lab("restore")
    assert ctl.json("status", run)["warnings"][0].endswith("run 'stop' again")
    ctl("stop", run)


def test_a_run_is_not_called_stopped_while_a_cut_off_rank_may_live(ctl, lab):
    run = ctl.launch("sleep", 600, failure_timeout="20s")
    lab("cut", "node2")
    assert ctl.json("stop", run, status=1)["state"] == "stopping"
    assert ctl.json("wait", run, status=1)["state"] == "stopped"
    assert not [each for each in processes_of(run) if each.name() == "sleep"]


def test_stop_by_a_jobs_name_finds_each_of_its_live_runs(ctl):
    older, newer = (ctl.launch("sleep", 600, name="twice") for _ in range(2))
    assert f"other runs of twice go on: {older}" in ctl("stop", "twice").stderr
    assert not processes_of(newer) and processes_of(older)
    assert ctl.json("stop", "twice")["id"] == older
    assert not processes_of(older)
