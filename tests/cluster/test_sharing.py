"""Slot leases and the queue."""

import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from harness import Lab, User, eventually, processes_of, with_gpus


@pytest.fixture
def ctl(user, lab):
    yield lab.admit(user, nodes={"node1": {"slots": 2}, "node2": {"slots": 2, "groups": ["second"]}})
    for run in user.json("runs")["runs"]:
        if run["state"] in ("queued", "starting", "running"):
            user("stop", run["id"], "--grace", "0")


def start(ctl, until, *flags, words=(), **keys):
    return ctl.json("launch", ctl.job("slot_holder.py", until, *words, **keys), *flags)


def reports(ctl, run):
    """What each rank said."""
    ranks = {}
    for record in ctl.records(run):
        ranks.setdefault(record["rank"], {}).update(json.loads(record["text"]))
    return [ranks[rank] for rank in sorted(ranks)]


def test_runs_share_a_node_and_each_sees_only_its_own_devices(ctl, lab, tmp_path):
    with with_gpus(lab, node1={"count": 4}):
        lab.admit(ctl)
        gate = tmp_path / "gate"
        runs = [start(ctl, gate, "--limit", "node1", procs_per_node=2)["id"] for _ in range(2)]
        refusal = ctl("launch", ctl.job("slot_holder.py", 0, procs_per_node=1), "--limit", "node1", status=1).stderr
        assert all(f"{run} (" in refusal for run in runs)
        assert "holds slots 2-3" in refusal and "--queue" in refusal
        gate.touch()
        for run, devices in zip(runs, ("0,1", "2,3"), strict=True):
            ctl("wait", run)
            assert [each["CUDA_VISIBLE_DEVICES"] for each in reports(ctl, run)] == [devices] * 2


def test_a_count_takes_free_nodes_within_its_group(ctl, tmp_path):
    gate = tmp_path / "gate"
    assert start(ctl, gate, nodes=1, group="second", procs_per_node=1)["nodes"] == ["node2"]
    assert start(ctl, gate, nodes=1)["nodes"] == ["node1"]
    assert start(ctl, gate, nodes=1, procs_per_node=1)["nodes"] == ["node2"]
    assert "would have to wait" in ctl("launch", ctl.job("slot_holder.py", 0, nodes=1), "--dry-run").stderr


@pytest.mark.parametrize("keys", [{"nodes": 3}, {"procs_per_node": 3}, {"nodes": 2, "group": "second"}])
def test_a_job_that_can_never_fit_is_not_queued(ctl, keys):
    ctl("launch", ctl.job("slot_holder.py", 0, **keys), "--queue", status=2)
    assert ctl.json("runs")["queue"] == []


def test_queued_runs_start_in_order_with_their_own_code_whatever_is_killed(ctl, tmp_path):
    holder = start(ctl, tmp_path / "never")["id"]
    first, killed, cancelled, second = (start(ctl, 0.5, "--queue") for _ in range(4))
    small = start(ctl, 0, "--queue", nodes=1, procs_per_node=1, words=["{{ master_addr }}", "{{ node_rank }}"])
    (ctl.cwd / "code/slot_holder.py").write_text("raise SystemExit('edited later')")
    assert (first["state"], first["nodes"]) == ("queued", [])
    queue = ctl.json("runs")["queue"]
    assert [each["id"] for each in queue] == [each["id"] for each in (first, killed, cancelled, second, small)]
    assert holder in queue[0]["waits_for"][0] and first["id"] in queue[1]["waits_for"][0]
    assert f"{holder} (" in ctl("runs").stdout and "waits for" in ctl("status", second["id"]).stdout
    assert ctl.json("stop", cancelled["id"])["state"] == "stopped"
    follower = ctl.start("logs", second["id"], "--follow")
    for process in [*processes_of(killed["id"]), *processes_of(holder)]:
        process.kill()
    assert follower.communicate()[0].count("ended") == 4
    ctl("wait", small["id"])
    spans = [reports(ctl, each["id"]) for each in (first, second, small)]
    for earlier, later in itertools.pairwise(spans):
        assert min(each["began"] for each in earlier) < min(each["began"] for each in later)
    assert spans[2][0]["words"] == ["127.0.0.1", "0"]
    assert ctl.json("status", killed["id"])["state"] == "lost"
    assert ctl.json("runs")["queue"] == []
    ctl("clean", "--yes")
    assert ctl.json("runs")["runs"] == []


def test_a_queued_run_takes_whichever_node_is_free_first_and_can_be_restarted(ctl, tmp_path):
    start(ctl, tmp_path / "never", nodes=1)
    start(ctl, tmp_path / "gate", nodes=1)
    queued = start(ctl, tmp_path / "never", "--queue", nodes=1)["id"]
    (tmp_path / "gate").touch()
    eventually(lambda: ctl.json("status", queued)["state"] == "running")
    assert ctl.json("stop", queued)["nodes"] == ["node2"]
    blocker = start(ctl, tmp_path / "never", nodes=1)["id"]
    assert blocker in ctl("restart", queued, status=1).stderr
    ctl("stop", blocker)
    assert ctl.json("restart", queued)["nodes"] == ["node2"]


def test_a_run_goes_on_where_its_files_are_and_without_a_spare_that_is_busy(ctl, tmp_path):
    spared = start(ctl, tmp_path / "never", nodes=1, spares=1, restarts=1)["id"]
    ctl("stop", spared)
    second = start(ctl, tmp_path / "never", "--limit", "node2")["id"]
    assert ctl.json("restart", spared)["spares"] == []
    for run in (spared, second):
        ctl("stop", run)
    assert start(ctl, 0, "--resume-from", second, nodes=1)["nodes"] == ["node2"]


def second_user(lab, folder, **nodes):
    folder.mkdir()
    other = lab.admit(User(folder), nodes=nodes)
    inventory = yaml.safe_load((other.cwd / "inventory.yaml").read_text())
    inventory["ssh"]["user"] = "other"
    other.write("inventory.yaml", inventory)
    for node in nodes:
        lab.ssh(node, "sudo sh -c \"useradd -m -p '*' other && cp -r ~lab/.ssh ~other && chown -R other: ~other\"")
    return other


@pytest.mark.root
@pytest.mark.slow
def test_twenty_launches_at_once_from_two_users_never_share_a_slot(user, tmp_path):
    slots = {"node1": {"slots": 2}, "node2": {"slots": 2}}
    (tmp_path / "owner").mkdir()
    with Lab(tmp_path / "owner", "light", 2) as lab:
        one, other = lab.admit(user, nodes=slots), second_user(lab, tmp_path / "other", **slots)
        shapes = itertools.cycle([(1, 1), (2, 1), (1, 2), (2, 2), (1, 1)])
        jobs = [
            (owner, owner.job("slot_holder.py", 0.3, name=f"job{number}", nodes=nodes, procs_per_node=procs))
            for number, owner, (nodes, procs) in zip(range(20), itertools.cycle([one, other]), shapes)
        ]
        with ThreadPoolExecutor(20) as pool:
            runs = list(pool.map(lambda each: (each[0], each[0].json("launch", each[1], "--queue")["id"]), jobs))
        for owner, run in runs:
            owner("wait", run)
        uses = {}
        for owner, run in runs:
            for rank in reports(owner, run):
                for slot in rank["CLUSTERCTL_SLOTS"].split(","):
                    uses.setdefault((rank["CLUSTERCTL_NODE"], slot), []).append((rank["began"], rank["ended"], run))
        assert len(uses) == 4
        for spans in uses.values():
            for earlier, later in itertools.pairwise(sorted(spans)):
                assert earlier[2] == later[2] or earlier[1] <= later[0]

        with_secret = one.job("slot_holder.py", "/never", secrets=["TOKEN"])
        private = one.json("launch", with_secret, env={"TOKEN": "hunter2"})["id"]
        assert f"{private} (lab) holds" in other("launch", other.job("slot_holder.py", 0), status=1).stderr
        other("stop", private, status=2)
        search = "grep -rsl 'hunter[2]' /proc/[0-9]*/environ /proc/[0-9]*/cmdline /var/tmp /home; true"
        assert other.json("exec", "--", search)["nodes"]["node1"]["stdout"] == ""
        assert one.json("exec", "--", search)["nodes"]["node1"]["stdout"] != ""
        lab("reboot", "node1,node2")
        other("launch", other.job("slot_holder.py", 0), "--follow")
