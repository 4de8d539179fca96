"""A node's log outlives the node, its disk, and the node that held its copy."""

import json
import os
import shutil

import pytest

from harness import Lab, eventually

STEPS = (
    "import os, time\n"
    "for step in range(1, 9000):\n"
    "    print(f'step {step} loss {1 / step}' if os.environ['RANK'] == '0' else step, os.environ['TOKEN'])\n"
    "    time.sleep(0.02)"
)


@pytest.fixture
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("loopback"), "loopback", 3) as lab:
        yield lab


def copied(lab, holder, run, node):
    return b"".join(path.read_bytes() for path in sorted(lab.run_folder(holder, run).glob(f"copies/{node}.*/logs/*")))


def steps_in(records, attempt=1):
    return [int(each["text"].split()[1]) for each in records if (each["rank"], each["attempt"]) == (0, attempt)]


def counts_up(steps):
    return steps == list(range(1, len(steps) + 1))


def test_rank_0s_log_and_curve_outlive_its_node_its_disk_and_a_restart(ctl, lab):
    ctl.env["TOKEN"] = "a-secret-value"
    run = ctl.launch("python3", "-c", STEPS, nodes=2, secrets=["TOKEN"], failure_timeout="3s", stop_grace=0)
    eventually(lambda: b"step 30 " in copied(lab, "node2", run, "node1"))
    lab("kill", "node1")
    written = (lab.run_folder("node1", run) / "logs/000001.log").read_bytes()
    shutil.rmtree(lab.run_folder("node1", run))
    copy = copied(lab, "node2", run, "node1")
    assert written.startswith(copy) and b"***" in copy and b"a-secret" not in copy

    steps = steps_in(ctl.records(run))
    assert counts_up(steps) and len(steps) == copy.count(b"\n")
    assert steps_in(ctl.records(run, "--rank", 0, "--tail", 3)) == steps[-3:]
    assert "node1: cannot be read; using the copy on node2" in ctl("logs", run, "-l", "node1").stderr
    assert "copy" not in ctl("logs", run, "-l", "node2").stderr
    assert [each["step"] for each in ctl.json("report", run)["curve"]][-1] == steps[-1]
    assert ctl.json("top")["runs"][0]["progress"]["step"] == steps[-1]
    ctl("logs", run, "--save", "--to", "kept", status=1)
    assert steps_in(ctl.records("./kept")) == steps
    assert ctl.json("report", "./kept")["curve"] == ctl.json("report", run)["curve"]

    lab("restore", "node1")
    ctl("wait", run, status=1)
    assert steps_in(ctl.records(run, "-l", "node1")) == steps
    assert "node1: has lost its log; using the copy on node2" in ctl("logs", run).stderr
    ctl("restart", run, "--force")
    eventually(lambda: len(steps_in(ctl.records(run), attempt=2)) > 5)
    ctl("stop", run)
    records = ctl.records(run)
    assert steps_in(records) == steps and counts_up(steps_in(records, attempt=2))
    assert "node1: has lost its log; using the copy on" in ctl("logs", run).stderr
    assert {each["attempt"] for each in ctl.json("report", run)["curve"]} == {1, 2}
    ctl("clean", run, "--yes")
    assert not list(lab.folder.glob("nodes/*/home/.local/state/clusterctl/runs/*"))


def test_a_follower_gets_what_a_power_cut_took_and_a_lost_holder_is_replaced(ctl, lab):
    """node1 alone works, and node2 and node3 are spares."""
    ctl.env["TOKEN"] = "a-secret-value"
    run = ctl.launch("python3", "-c", STEPS, nodes=1, spares=2, restarts=1, secrets=["TOKEN"], stop_grace=0)
    follower = ctl.start("logs", run, "--follow", "--json")
    first = follower.stdout.readline()
    eventually(lambda: copied(lab, "node2", run, "node1"))
    assert not copied(lab, "node3", run, "node1")
    lab("kill", "node2")
    eventually(lambda: b"step 1 " in copied(lab, "node3", run, "node1"))
    lab("restore", "node2")
    ctl("stop", run)
    log = lab.run_folder("node1", run) / "logs/000001.log"
    written = log.read_bytes()
    assert copied(lab, "node3", run, "node1") == written
    followed = steps_in(map(json.loads, (first, *follower.stdout)))
    follower.communicate()
    assert counts_up(followed) and len(followed) == written.count(b"\n")

    os.truncate(log, len(written) // 2)
    os.truncate(log, len(written))
    ctl("restart", run)
    eventually(lambda: steps_in(ctl.records(run), attempt=2))
    ctl("stop", run)
    shown = ctl("logs", run, "--json")
    records = list(map(json.loads, shown.stdout.splitlines()))
    assert steps_in(records) == followed and counts_up(steps_in(records, attempt=2))
    assert "rotated" not in shown.stderr and "copy" not in shown.stderr


def test_a_dead_nodes_copy_is_passed_on_and_followed_from_there(ctl, lab):
    run = ctl.launch("linger.py", nodes=2, spares=1, restarts=1, failure_timeout="3s", stop_grace=0)
    eventually(lambda: b"count 9\n" in copied(lab, "node3", run, "node2"))
    follower = ctl.start("logs", run, "--follow", "--json", "-l", "node2")
    first = follower.stdout.readline()
    lab("kill", "node2")
    eventually(lambda: copied(lab, "node1", run, "node2") == copied(lab, "node3", run, "node2"))
    ctl("stop", run, status=None)
    followed = [json.loads(line)["text"] for line in (first, *follower.stdout)]
    assert "node2: cannot be read; using the copy on" in follower.communicate()[1]
    assert followed == ["ready", *(f"count {number}" for number in range(len(followed) - 1))]
    lab("kill", "node3")
    assert len(kept := ctl.lines(run, "-l", "node2")) > 10 and kept[:11] == followed[:11]
