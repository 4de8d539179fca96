"""Faults that need a real network or a disposable root: on light lab nodes."""

import pytest

from harness import Lab, eventually, processes_of

pytestmark = [pytest.mark.root, pytest.mark.slow]


@pytest.fixture
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("light"), "light", 2) as lab:
        yield lab


def test_a_blip_does_not_end_a_run_or_its_follower(ctl, lab):
    run = ctl.launch("linger.py")
    follower = ctl.start("logs", run, "--follow", "--rank", 1)
    first = follower.stdout.readline()
    lab("cut", "node2")
    eventually(lambda: "node2: out of reach" in follower.stderr.readline())
    lab("restore", "node2")
    for node in ("node1", "node2"):
        lab.ssh(node, f"touch clusterctl/{run}/finish")
    lines = [line.partition("] ")[2].strip() for line in (first, *follower.stdout)]
    assert lines == ["ready", *(f"count {number}" for number in range(len(lines) - 2)), "finished"]
    follower.communicate()
    assert ctl.json("wait", run)["state"] == "succeeded"


def test_a_node_cut_off_past_the_timeout_fences_itself_and_is_blamed(user, lab):
    ctl = lab.admit(user, nodes={"node2": {"ssh": {"connect_timeout": 2}}})
    run = ctl.launch("linger.py", "stubborn", failure_timeout="3s", stop_grace=0)
    lab("cut", "node2")
    status = ctl.json("wait", run, status=1)
    assert (status["state"], status["cause"]["kind"], status["cause"]["node"]) == ("failed", "node_lost", "node2")
    assert status["unreachable"] == ["node2"]
    eventually(lambda: not processes_of(run), seconds=20)
    assert "node2: cannot be read; using the copy on node1" in ctl("logs", run).stderr
    assert "may still have processes" in ctl("stop", run, status=1).stderr


def test_across_a_cut_two_attempts_never_run_at_once(user, tmp_path_factory):
    """Light nodes share a kernel, so their clocks agree. The ranks ignore TERM."""
    with Lab(tmp_path_factory.mktemp("three"), "light", 3) as lab:
        ctl = lab.admit(user, nodes={"node2": {"ssh": {"connect_timeout": 1}}})
        run = ctl.launch("linger.py", "stubborn", failure_timeout="3s", stop_grace="1s", restarts=1, spares=1)
        lab("cut", "node2")
        eventually(lambda: "ready" in lab.ssh("node3", f"cat .local/state/clusterctl/runs/{run}/logs/*"))
        lab("restore", "node2")
        assert ctl.json("stop", run)["nodes"] == ["node1", "node3"]
        times = {
            attempt: [each["time"] for each in ctl.records(run) if each["attempt"] == attempt] for attempt in (1, 2)
        }
        cut_off = [each["time"] for each in ctl.records(run, "--limit", "node2")]
        assert cut_off[-1] - cut_off[0] > 1.5 and max(times[1]) < min(times[2])
        assert not processes_of(run)


def test_with_the_coordinators_node_dead_the_run_is_lost(user, lab):
    ctl = lab.admit(user, nodes={"node1": {"ssh": {"connect_timeout": 2}}})
    run = ctl.launch("linger.py", failure_timeout="3s")
    lab("kill", "node1")
    status = ctl.json("wait", run, status=1)
    assert (status["state"], status["cause"]["node"]) == ("lost", "node1")


def test_nodes_that_cannot_reach_each_other_fail_the_launch_with_the_address(user, lab):
    ctl = lab.admit(user, nodes={"node1": {"cluster_address": "10.77.1.1"}})
    lab.ssh("node1", "sudo ip address add 10.77.1.1/32 dev eth0")
    output = ctl("launch", ctl.job("linger.py", name="apart"), status=1).stderr
    assert "node2: cannot reach the coordinator at 10.77.1.1" in output
    eventually(lambda: not processes_of("apart-"), seconds=20)


def test_each_node_gets_its_own_interface(user, lab):
    ctl = lab.admit(user, nodes={f"node{n}": {"cluster_address": f"10.77.1.{n}"} for n in (1, 2)})
    for number in (1, 2):
        name = f"fast{number}"
        lab.ssh(
            f"node{number}",
            f"sudo ip link add {name} type bridge && sudo ip address add 10.77.1.{number}/24 dev {name}",
        )
    plans = ctl.json("launch", ctl.job("report.py"), "--dry-run")["plans"]
    assert [plan["env"]["GLOO_SOCKET_IFNAME"] for plan in plans.values()] == ["fast1", "fast2"]
    assert plans["node2"]["starts"][0]["env"]["MASTER_ADDR"] == "10.77.1.1"


def test_a_noisy_login_works_and_a_node_without_python_or_sudo_is_named(ctl, lab):
    lab.ssh("node1", "echo 'echo Welcome; printf no-newline; echo warning >&2' > .bashrc; sudo rm /etc/sudoers.d/lab")
    lab.ssh("node2", "sudo rm /usr/bin/python3*")
    output = ctl("launch", ctl.job("report.py"), status=1).stderr
    assert "node2: has no Python 3.8 or later" in output
    assert "node1" not in output
    assert "There is no root here" in ctl("bootstrap", "--limit", "node1", "--tags", "packages").stderr


def test_a_full_disk_costs_log_lines_and_not_the_run(ctl, lab):
    lab.ssh("node2", "mkdir -p .local/state && sudo mount -t tmpfs -o size=3m,uid=1000 tmpfs .local/state")
    lab.ssh("node2", "sudo mount -t tmpfs -o size=1m tmpfs /var/tmp")  # Or the record would go there.
    status = ctl.json("wait", ctl.json("launch", ctl.job("flood.py", 200_000), "--skip-checks")["id"])
    assert status["state"] == "succeeded"
    numbers = [int(line.split()[0]) for line in ctl.lines(status["id"], "--rank", 1)]
    assert 1000 < len(numbers) < 200_000
    assert numbers == sorted(set(numbers))
    assert f"node2: {200_000 - len(numbers)} log lines could not be written" in ctl("status").stderr
