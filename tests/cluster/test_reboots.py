"""Boot hooks under real cron and systemd, and the queue through reboots."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Lab, eventually

pytestmark = [pytest.mark.root, pytest.mark.slow]

NODES = ("node1", "node2", "node3")
OWN_CRONTAB = "# 100% mine\nSHELL=/bin/false\n@reboot true  \n\n"
RUNS = "~/.local/state/clusterctl/runs"
# The run's folder has to be reached through a name that cron, systemd and sh all read in their own ways.
ODD_HOME = "/home/l%a \"$b\\'é"
BASHRC = "export FROM_BASHRC=$(echo private)key PATH=/opt/mine:$PATH; ulimit -S -s 4096; umask 027"
TRACES = f"""
    crontab -l | grep clusterctl; find ~/.config/systemd {RUNS} -name 'clusterctl-*' -o -name 'boot_hook*'
    pgrep -af 'node[.]pyz'
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The login may not linger on node1, and does on node2. node3 keeps it from cron, and lets it linger."""
    with Lab(tmp_path_factory.mktemp("machines"), "machine", 3) as lab:
        lab.ssh("node1", "crontab -", stdin=OWN_CRONTAB)
        lab.ssh("node1", "sudo systemctl mask --now polkit")
        lab.ssh("node2", "sudo loginctl enable-linger lab")
        lab.ssh("node3", "echo lab | sudo tee /etc/cron.deny")
        for node in NODES:
            lab.ssh(node, "cat - .bashrc >new; mv new .bashrc", stdin=f"{BASHRC}\n")
        for node in NODES[:2]:
            move = f"import os;os.symlink('lab',h:={ODD_HOME!r});p='/etc/passwd';t=open(p).read()"
            lab.ssh(node, ["sudo", "python3", "-c", f"{move};open(p,'w').write(t.replace('/home/lab',h))"])
        yield lab


@pytest.fixture
def ctl(user, lab):
    yield lab.admit(user, nodes={node: {"slots": 1} for node in NODES})
    lab("restore", ",".join(NODES))
    for run in user.json("runs")["runs"]:
        if run["may_be_alive"]:
            user("stop", run["id"], "--grace", "0")


def traces(lab):
    return "".join(lab.ssh(node, TRACES, check=False) for node in NODES)


def power_cut(lab):
    lab("kill", ",".join(NODES))
    lab("restore", ",".join(NODES))


def test_a_run_outlives_a_reboot_and_a_power_cut_with_its_login_and_leaves_nothing(ctl, lab):
    run = ctl.launch("login.py", restarts=5, failure_timeout=3, stop_grace=1)
    hooks = [json.loads(lab.ssh(node, f"cat {RUNS}/{run}/boot_hook")) for node in NODES]
    assert [hook["kind"] for hook in hooks] == ["cron", "systemd", "systemd"]
    assert "privatekey" not in str(hooks)
    assert lab.ssh("node1", f"stat -c %a {RUNS}/{run}/boot_hook") == "600\n"
    ctl.await_lines(run, "login", 3)
    lab("reboot", "node2")
    ctl.await_lines(run, "login", 6)
    power_cut(lab)
    ctl.await_lines(run, "login", 9)
    first, *later = (json.loads(line)["login"] for line in ctl.lines(run))
    assert (first["variables"]["FROM_BASHRC"], first["stack"], first["umask"]) == ("privatekey", 4096 * 1024, 0o027)
    assert later == [first] * 8
    for node in NODES:
        lab.ssh(node, f"touch clusterctl/{run}/finish")
    ctl("wait", run)
    eventually(lambda: not traces(lab))
    assert lab.ssh("node1", "crontab -l") == OWN_CRONTAB
    assert [lab.ssh(node, "ls /var/lib/systemd/linger", check=False) for node in NODES] == ["", "lab\n", ""]


def test_a_node_waits_for_a_mount_gets_the_secrets_from_a_peer_and_is_cleared_though_it_missed_the_stop(ctl, lab):
    mount = "sudo sh -c 'mkdir -p /data /srv/data; mount --bind /srv/data /data'"
    lab.ssh("node3", mount)
    job = ctl.job("login.py", "--data=/data/set", restarts=2, secrets=["TOKEN"], failure_timeout=3, wait_for_nodes=60)
    run = ctl.json("launch", job, env={"TOKEN": "hunter2"})["id"]
    ctl.await_lines(run, "login", 3)
    lab.ssh("node3", f"mv {RUNS} late")
    lab("kill", "node3")
    lab("restore", "node3")
    eventually(lambda: lab.ssh("node3", "pgrep -u lab -fx 'sleep 2'", check=False))
    lab.ssh("node3", f"mv late {RUNS}")
    eventually(lambda: "/data is not mounted" in ctl("status", run).stdout)
    lab.ssh("node3", mount)
    ctl.await_lines(run, '"has_token": true', 6)
    assert not lab.ssh("node3", "sudo grep -rsl 'hunter[2]' /home /var/tmp /var/spool /tmp", check=False)
    lab("kill", "node2")
    ctl("stop", run, "--force", "--grace", "0")
    lab("restore", "node2")
    eventually(lambda: "node.pyz supervisor" in traces(lab))
    ctl("clean", run, "--yes")
    eventually(lambda: not traces(lab))


def test_queued_runs_keep_their_order_through_a_reboot_and_a_power_cut_and_start_once(ctl, lab):
    def launch(name, until, **keys):
        job = ctl.job("slot_holder.py", until, name=name, **keys)
        return ctl.json("launch", job, "--queue", env={"TOKEN": "hunter2"})["id"]

    def queue():
        return [(each["id"], each["since"]) for each in ctl.json("runs")["queue"]]

    holder = launch("holder", "/var/tmp/gate", restarts=5, failure_timeout=3, stop_grace=1)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: launch(name, 0), ("a", "b")))
    private = launch("private", 0, secrets=["TOKEN"])
    places = queue()
    assert len(places) == 3 and lab.ssh("node1", "crontab -l").count("# clusterctl run") == 4
    lab("reboot", "node1")
    ctl.await_lines(holder, "began", 6)
    eventually(lambda: "secrets" not in ctl("status", private).stdout)
    assert queue() == places
    power_cut(lab)
    ctl.await_lines(holder, "began", 9)
    assert queue() == places
    assert f"clusterctl restart {private}" in ctl("status", private).stdout
    assert "TOKEN" in ctl("restart", private, status=2).stderr
    assert ctl.json("restart", private, env={"TOKEN": "hunter2"})["state"] == "queued"
    for node in NODES:
        lab.ssh(node, "touch /var/tmp/gate")
    ctl("wait", private)
    starts = [[each["began"] for each in map(json.loads, ctl.lines(run)) if "began" in each] for run, _ in places]
    assert [len(each) for each in starts] == [3, 3, 3]
    assert all(max(earlier) < min(later) for earlier, later in itertools.pairwise(starts))
    eventually(lambda: not traces(lab))
    assert lab.ssh("node1", "crontab -l") == OWN_CRONTAB


def test_a_node_on_which_no_hook_can_work_is_named_by_the_launch_and_by_doctor(ctl, lab):
    assert "reboot" not in ctl("doctor", status=None).stdout.replace("can rejoin a run after a reboot", "")
    lab.ssh("node3", "sudo systemctl mask --runtime --now polkit")
    launched = ctl("launch", ctl.job("login.py", restarts=1))
    for said in (launched.stderr, ctl("doctor", status=None).stdout):
        assert all(text in " ".join(said.split()) for text in ("node3", "not allowed to use", "enable-linger"))
    assert not lab.ssh("node3", TRACES.partition("pgrep")[0], check=False)
    ctl("stop", launched.stdout.strip(), "--grace", "0")
    eventually(lambda: not traces(lab))
