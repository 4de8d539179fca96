"""A run with restarts outlives its coordinator, reboots and splits, with no controller attached."""

import json

import pytest
import yaml

from harness import Lab, eventually, processes_of

pytestmark = [pytest.mark.root, pytest.mark.slow]

NODES = ("node1", "node2", "node3", "node4")
# Each rank notes that it is alive, outside clusterctl and with a clock that all nodes share.
RANK = """
echo "attempt $CLUSTERCTL_ATTEMPT with ${TOKEN:+a token of ${#TOKEN}: $TOKEN}"
until [ -e /shared/$CLUSTERCTL_RUN.done ]; do
    echo "$CLUSTERCTL_ATTEMPT $RANK" >> /shared/$CLUSTERCTL_RUN.alive; sleep 0.2
done
"""
NOTIFY = {"command": ["sh", "-c", "cat >> /shared/$CLUSTERCTL_NOTICE_RUN.notices"]}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("light"), "light", 4) as lab:
        yield lab


@pytest.fixture
def ctl(user, lab):
    yield lab.admit(user, ssh=ssh_of(lab))
    lab("restore")
    user("undrain", *NODES)


def ssh_of(lab):
    return yaml.safe_load(lab.inventory.read_text())["ssh"] | {"connect_timeout": 2}


class Run:
    def __init__(self, ctl, lab, env=None, **keys):
        keys = {"restarts": 5, "failure_timeout": "4s", "stop_grace": "0s", "notify": NOTIFY} | keys
        self.id = ctl.json("launch", ctl.job("sh", "-c", RANK, **keys), env=env)["id"]
        self.ctl, self.lab = ctl, lab

    def _read(self, suffix):
        path = self.lab.folder / "nodes/shared" / f"{self.id}.{suffix}"
        return path.read_text().splitlines() if path.exists() else []

    def await_attempt(self, number, ranks):
        eventually(lambda: {f"{number} {rank}" for rank in range(ranks)} <= set(self._read("alive")))

    def notices(self, event):
        return [notice for notice in map(json.loads, self._read("notices")) if notice["event"] == event]

    def await_status(self, condition):
        return eventually(lambda: condition(status := self.ctl.json("status", self.id)) and status)

    def finish(self):
        (self.lab.folder / "nodes/shared" / f"{self.id}.done").touch()
        status = self.ctl.json("wait", self.id)
        self.assert_one_gang_and_nothing_left()
        return status

    def assert_one_gang_and_nothing_left(self):
        attempts = [int(line.split()[0]) for line in self._read("alive")]
        assert attempts == sorted(attempts)
        eventually(lambda: not processes_of(self.id))


def test_a_spare_takes_over_from_the_coordinators_node_which_returns_as_a_spare(ctl, lab):
    run = Run(ctl, lab, nodes=2, spares=1)
    lab("kill", "node1")
    run.await_attempt(2, ranks=2)
    status = ctl.json("status", run.id)
    assert (status["nodes"], status["spares"], status["history"][0]["node"]) == (["node3", "node2"], [], "node1")
    assert "node1" in ctl("drain").stdout

    lab("restore")
    second = run.await_status(lambda status: status["spares"] == ["node1"])["coordinator"]
    eventually(lambda: "node1" not in ctl("drain").stdout)
    lab("kill", second)
    run.await_attempt(3, ranks=2)
    status = run.finish()
    assert (status["state"], status["attempt"], status["cause"]["node"]) == ("succeeded", 3, second)
    assert "node1" in status["nodes"] and len(run.notices("finish")) == 1

    # The node that was off at the end comes back with a supervisor, which nobody needs.
    lab("restore")
    eventually(lambda: "rebooted" in lab.ssh(second, f"cat .local/state/*/runs/{run.id}/events.jsonl"))
    run.await_status(lambda _: not lab.ssh(second, f"crontab -l | grep {run.id}", check=False))
    run.assert_one_gang_and_nothing_left()


def test_the_workers_go_on_without_their_head(ctl, lab):
    lab.admit(ctl, nodes={"node4": {"slots": 0}}, head="node4", ssh=ssh_of(lab))
    run = Run(ctl, lab, nodes=1)
    lab("kill", "node4")
    run.await_attempt(2, ranks=1)
    assert run.finish()["coordinator"] == "node1"


def test_a_run_that_may_shrink_to_one_node_loses_its_coordinator_and_then_another_node(ctl, lab):
    run = Run(ctl, lab, nodes=3, min_nodes=1)
    lab("kill", "node1")
    run.await_attempt(2, ranks=2)
    survivor = ctl.json("status", run.id)["coordinator"]
    lab("kill", *({"node2", "node3"} - {survivor}))
    run.await_attempt(3, ranks=1)
    assert run.finish()["nodes"] == [survivor]


def test_of_two_nodes_the_other_waits_for_a_person_and_the_old_launch_never_returns(ctl, lab):
    run = Run(ctl, lab, nodes=2, min_nodes=1)
    lab("kill", "node1")
    [notice] = eventually(lambda: run.notices("waiting"))
    assert (notice["state"], notice["waits_for"]) == ("unknown", ["node1: it does not answer"])
    status = ctl.json("status", run.id)
    assert (status["state"], status["waits_for"]) == ("waiting", ["node1: it does not answer"])
    assert status["warnings"][0].endswith(f"clusterctl restart {run.id} --force")
    assert "may still be running on node1" in ctl("restart", run.id, status=1).stderr
    assert ctl.json("restart", run.id, "--force")["nodes"] == ["node3", "node2"]
    lab("restore")
    eventually(lambda: '"waiting": {' in lab.ssh("node1", f"cat .local/state/*/runs/{run.id}/status.json"))
    assert run.finish()["attempt"] == 2


def test_a_run_waits_through_a_split_and_gives_up_after_wait_for_nodes(ctl, lab):
    run = Run(ctl, lab, nodes=4, wait_for_nodes="20s")
    lab("split", "node3", "node4")
    status = run.await_status(lambda status: status["state"] == "waiting" and status["waits_until"])
    assert status["waits_for"] == ["node[3-4]: it does not answer"] and status["may_be_alive"]
    lab("restore")
    run.await_attempt(2, ranks=4)
    lab("kill", "node3")
    status = ctl.json("wait", run.id, status=1)
    assert (status["state"], status["not_restarted"]) == ("failed", "it needs 4 nodes, and has 3 left")
    run.assert_one_gang_and_nothing_left()


def test_a_rebooted_node_gets_the_secrets_from_a_peer_and_after_a_power_cut_a_person_must_give_them(ctl, lab):
    token = {"TOKEN": "hunter2-hunter2"}
    run = Run(ctl, lab, env=token, nodes=2, secrets=["TOKEN"])
    lab("reboot", "node1")
    run.await_attempt(2, ranks=2)
    assert sum("attempt 2 with a token of 15" in line for line in ctl.lines(run.id)) == 2
    assert not lab.ssh("node1", "grep -rl hunter2-hunter2 ~ /tmp /var/tmp; crontab -l | grep hunter2", check=False)
    lab("kill", *NODES)
    lab("restore")
    run.await_status(lambda status: f"clusterctl restart {run.id}" in "".join(status["waits_for"]))
    with ctl.start("wait", run.id) as waiting:
        assert "Waiting for" in waiting.stderr.readline()
        ctl("restart", run.id, env=token)
        status = run.finish()
        assert waiting.wait() == 0
    # The cause is known only once the nodes have elected a coordinator.
    assert status["attempt"] == 3 and status["history"][-1]["message"] in (
        "it rebooted",
        "the run was waiting for nodes",
    )


def test_after_a_power_cut_of_all_nodes_a_follower_sees_the_run_through(ctl, lab):
    run = Run(ctl, lab, nodes=3)
    with ctl.start("logs", run.id, "--follow") as follower:
        assert "attempt 1" in follower.stdout.readline()
        lab("kill", *NODES)
        lab("restore", "node2")
        [notice] = eventually(lambda: run.notices("waiting"))
        assert notice["text"].splitlines() == [
            f"{run.id} is waiting for nodes.",
            "node1: it does not answer",
            "node3: it does not answer",
        ]
        lab("restore")
        run.await_attempt(2, ranks=3)
        assert run.finish()["history"][0]["message"] == "it rebooted"
        lines, messages = follower.communicate()
    assert "attempt 2" in lines and f"{run.id} succeeded" in messages, messages
