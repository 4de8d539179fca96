"""Real Slurm, brought up by bootstrap on bare machines. Only the first can be reached over SSH afterwards."""

import json
import subprocess
import sys

import pytest
import yaml

from harness import Lab, User, eventually, processes_of

pytestmark = [pytest.mark.root, pytest.mark.slow]

NODES = {"node1": {"slots": 0}, "node2": {"slots": 2}, "node3": {"slots": 2, "groups": ["debug"]}}
VARIABLES = {"clusterctl_slurm": True, "clusterctl_slurm_limits": {"debug": {"time": "30m"}}}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("slurm"), "machine", 3) as lab:
        owner = lab.admit(User(tmp_path_factory.mktemp("owner")), NODES, work_root="/shared/work", vars=VARIABLES)
        owner("bootstrap", "--tags", "slurm")
        lab.second_time = owner.json("bootstrap", "--tags", "slurm")
        lab.slurm_inventory = (owner.cwd / "slurm.yaml").read_text()
        for node in ("node2", "node3"):
            lab.ssh(node, "sudo systemctl stop ssh")
        yield lab


@pytest.fixture
def ctl(user, lab):
    user.write("inventory.yaml", lab.slurm_inventory)
    return user


def test_the_role_makes_partitions_and_slots_and_then_changes_nothing(lab):
    assert {counts["changed"] for counts in lab.second_time["nodes"].values()} == {0}
    assert lab.ssh("node1", "sinfo -h -o '%P %N %G %l'").splitlines() == [
        "all* node[2-3] slot:2 infinite",
        "debug node3 slot:2 30:00",
    ]


def test_a_run_restarts_is_followed_and_reported_and_its_secret_is_stored_nowhere(ctl, lab):
    job = ctl.job("learner.py", 50, restarts=1, secrets=["TOKEN"], outputs="step", slurm={"time": "10m"})
    assert "#SBATCH --time=10\n#SBATCH --gres=slot:2\n" in ctl("launch", job, "--dry-run").stdout
    followed = ctl("launch", job, "--follow", env={"TOKEN": "hunter2"})
    assert "[node2 rank 0] step 50/50" in followed.stdout and "Attempt 2: 4 ranks on node[2-3]" in followed.stderr
    report = ctl.json("report")
    assert [(each["node"], each["rank"], each["kind"]) for each in report["failures"]] == [("node2", 0, "exit")]
    assert {"queued", "training", "redone"} <= report["seconds"].keys()
    assert [path.read_text() for path in ctl.cwd.glob("outputs/*/*/step")] == ["20"]
    assert lab.ssh("node1", "sudo grep -rls 'hunter[2]' /shared /var/lib/slurm /var/log; find /shared -name pad") == ""
    ctl("logs", "--save", "--to", "kept")
    assert ctl("logs", "kept").stdout == ctl("logs").stdout


def test_a_second_job_waits_its_turn_and_stop_leaves_nothing(ctl, lab):
    first = ctl.json("launch", ctl.job("linger.py", "daemon", stop_grace="1s"))["id"]
    job = ctl.job("report.py", name="second", secrets=["TOKEN"], env={"MASTER": "{{ master_addr }} <python>"})
    second, third = (ctl.json("launch", job, env={"TOKEN": "hunter2"}) for _ in range(2))
    assert (second["state"], second["nodes"], second["slurm"]["state"]) == ("queued", [], "PENDING")
    assert f"{second['id']} waits: " in ctl("runs").stdout
    assert lab.ssh("node1", "sudo grep -rls 'hunter[2]' /shared /var/lib/slurm; true") == ""
    assert ctl.json("stop", third["id"])["state"] == "stopped"
    follower = ctl.start("logs", second["id"], "--follow", "--json")
    assert ctl.json("stop", first)["state"] == "stopped"
    assert not processes_of(first) and first not in lab.ssh("node1", "squeue -o %j")
    environments = [json.loads(json.loads(line)["text"])["env"] for line in follower.communicate()[0].splitlines()]
    assert sorted((each["RANK"], each["CLUSTERCTL_NODE"]) for each in environments) == [
        ("0", "node2"), ("1", "node2"), ("2", "node3"), ("3", "node3"),
    ]  # fmt: skip
    assert {(each["MASTER"], each["GLOO_SOCKET_IFNAME"]) for each in environments} == {("10.77.0.2 <python>", "eth0")}
    assert not any(name.startswith("SLURM") or "SEALED" in name for name in environments[0] if name != "SLURM_CONF")
    ctl("clean", "--yes")
    assert lab.ssh("node1", "find /shared/work -mindepth 1 ! -name '.slurm-runs-*'") == ""


@pytest.mark.parametrize(
    ("keys", "status", "words"),
    [
        ({"nodes": 3}, 2, "needs 3 nodes, and the partition all allows 2"),
        ({"group": "debg"}, 1, "Choose from: all, debug"),
        ({"group": "debug", "slurm": {"time": "2h"}}, 1, "time limit is invalid"),
        ({"procs_per_node": 3}, 1, "node configuration is not available"),
        ({"slurm": {"options": ["--comment=a\nreboot"]}}, 2, "is not an option for sbatch"),
    ],
)
def test_a_job_that_can_never_run_is_refused_and_leaves_nothing(ctl, lab, keys, status, words):
    assert words in ctl("launch", ctl.job("report.py", name="never", **keys), status=status).stderr
    assert "never" not in lab.ssh("node1", "squeue -o %j; find /shared")


def test_the_python_api_goes_through_slurm_too(ctl):
    script = """
from clusterctl.api import Cluster
with Cluster() as cluster:
    cluster.runs()  # What Slurm answers now must not stand for the job that follows.
    run = cluster.launch({"launcher": "direct", "command": ["echo", "hi"]})
    assert run.status()["state"] in ("queued", "starting", "running", "succeeded")
    print(run.wait()["state"], {line["text"] for line in run.logs()})
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=ctl.cwd, env=ctl.env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("succeeded {'hi'}\n", "")


def test_the_logins_variables_give_defaults_and_change_nothing_that_the_job_states(ctl, lab):
    settings = "SBATCH_PARTITION=debug SBATCH_JOB_NAME=mine SBATCH_EXPORT=NONE SBATCH_GRES=slot:9 SBATCH_ARRAY_INX=0-1"
    lab.ssh("node1", f"cp .bashrc kept; sed -i '1i export {settings} SLURM_EXACT=1' .bashrc")
    ctl.write("inventory.yaml", lab.slurm_inventory.replace("partition: all", ""))
    try:
        for keys, nodes in (({}, ["node3"]), ({"group": "all"}, ["node2", "node3"])):
            ended = ctl.json("wait", ctl.json("launch", ctl.job("true", **keys))["id"])
            assert (ended["state"], ended["nodes"]) == ("succeeded", nodes)
    finally:
        lab.ssh("node1", "mv kept .bashrc")


def test_a_fault_at_the_start_names_its_node(ctl):
    failed = ctl("launch", ctl.job("report.py", python="/no/python", group="debug"), status=1)
    assert "node3: the Python /no/python does not exist" in failed.stderr


def test_a_failed_node_ends_the_run_in_plain_words_and_restart_goes_on(ctl, lab):
    run = ctl.json("launch", ctl.job("slot_holder.py", "/shared/gate"))["id"]
    lab.ssh("node1", "sudo scontrol update NodeName=node3 State=DOWN Reason=test")
    ended = ctl.json("wait", run, status=1)
    assert (ended["state"], ended["cause"]["message"]) == ("failed", "Slurm ended it, because one of its nodes failed")
    lab.ssh("node1", "sudo scontrol update NodeName=node3 State=RESUME; touch /shared/gate")
    assert "in attempt 2" in ctl("restart", run, "--follow").stderr


def test_inside_an_allocation_that_allocation_is_used_and_kept(ctl, lab):
    allocation = lab.ssh("node1", "salloc --no-shell -p debug --gres=slot:1 2>&1").split()[4]
    inside = {"SLURM_JOB_ID": allocation}
    run = ctl.json("launch", ctl.job("slot_holder.py", 600), env=inside)
    assert (run["slurm"]["job"], run["nodes"], run["world_size"]) == (allocation, ["node3"], 1)
    assert ctl.json("stop", run["id"], env=inside)["state"] == "stopped"
    eventually(lambda: not processes_of(run["id"]))
    assert lab.ssh("node1", "squeue -h -o %i").split() == [allocation]
    lab.ssh("node1", f"scancel {allocation}")


def test_a_result_is_kept_resumed_from_and_spared_by_clean(ctl, lab):
    ctl.write("code/state", "untrained\n")
    job = ctl.job("sh", "-c", "[ $RANK != 0 ] || echo {{ lr }} >> state", vars={"lr": "a"}, outputs="state")
    run = ctl.json("wait", ctl.json("launch", job)["id"])["id"]
    assert f"{run} stays, because it has outputs that were never fetched" in ctl("clean", "--yes").stderr
    assert f"/shared/work/{run}.attempt-1" in ctl("restart", run, "-e", "lr=b", "--follow").stderr
    assert lab.ssh("node1", f"cat /shared/work/{run}.attempt-1/state").split() == ["untrained", "a"]
    ctl("launch", job, "--resume-from", run, "-e", "lr=c", "--follow")
    new = ctl.json("status")["id"]
    assert [path.read_text().split() for path in ctl.cwd.glob(f"outputs/{new}/*/state")] == [["untrained", *"abc"]]
    assert lab.ssh("node1", f"stat -c %a /shared/work/{run}* /shared/work/{new}").split() == ["700"] * 3
    ctl("clean", run, new, "--yes")
    assert lab.ssh("node1", "grep -rl 'untraine[d]' /shared/work ~/.local/state; true") == ""


def test_a_node_that_leaves_takes_no_munge_key_with_it(user, lab):
    """The last, since node3 does not come back."""

    def key_of(node):
        return (lab.folder / "nodes" / node / "disk/etc/munge/munge.key").read_bytes()

    lab("reboot", "node2")  # Which starts its sshd again.
    lab.admit(user, NODES, work_root="/shared/work", vars={"clusterctl_slurm": True})
    inventory = yaml.safe_load((user.cwd / "inventory.yaml").read_text())
    user.write("inventory.yaml", inventory | {"nodes": inventory["nodes"][:2]})
    assert "may hold it" in user("bootstrap", "--tags", "slurm", "--limit", "node1").stderr
    assert key_of("node1") == key_of("node3")
    user("bootstrap", "--tags", "slurm")
    assert key_of("node1") == key_of("node2") != key_of("node3")
    assert lab.ssh("node1", "srun hostname") == "node2\n"
