"""Runs that the last release started, live or ended, are today's to follow, stop, restart and resume from."""

import json
import re
import subprocess

import pytest

from harness import REPOSITORY, eventually

RELEASE = "498077c"
KEYS = {"failure_timeout": "3s", "stop_grace": "1s", "checkpoints": "ckpt", "restarts": 1}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The environment in which the command is the release's."""
    exported = subprocess.run(["git", "archive", RELEASE, "clusterctl"], cwd=REPOSITORY, capture_output=True)
    if exported.returncode:
        pytest.skip(f"this copy of the source has no git history back to {RELEASE}")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x"], cwd=folder, input=exported.stdout, check=True)
    return {"PYTHONPATH": str(folder), "PYTHONDONTWRITEBYTECODE": ""}


def starts(ctl, run, attempt):
    found = re.findall(rf"attempt {attempt} starts at step (\d+)", "\n".join(ctl.lines(run)))
    return list(map(int, found))


def test_a_live_run_is_followed_stopped_restarted_and_resumed_from(ctl, lab, release, tmp_path):
    (hold := tmp_path / "hold").write_text("2")
    job = ctl.job("shards.py", tmp_path, **KEYS)
    run = ctl.json("launch", job, env=release)["id"]
    spec = lab.run_folder("node1", run) / "spec.json"
    assert json.loads(spec.read_text())["format"] == 1

    with ctl.start("logs", run, "--follow") as follower:
        assert any("saved step 2" in line for line in follower.stdout)
        eventually(lambda: ctl.json("status", run)["safe_checkpoint"] == "global_step2")
        assert [each["state"] for each in ctl.json("top")["runs"]] == ["running"]
        ctl("logs", run, "--save", "--to", tmp_path / "archive", env=release)
        stopped = ctl.json("stop", run)
        follower.communicate()
    assert (stopped["state"], stopped["may_be_alive"]) == ("stopped", False)
    assert "saved step 2" in ctl("logs", tmp_path / "archive").stdout
    ctl("logs", run, "--save", "--to", tmp_path / "archive")
    assert ctl.json("report", tmp_path / "archive")["run"]["state"] == "stopped"

    (tmp_path / "finish").touch()
    resumed = ctl.json("launch", job, "--resume-from", run)["id"]
    assert ctl.json("wait", resumed)["state"] == "succeeded" and starts(ctl, resumed, 1) == [2, 2]

    hold.write_text("3")
    ctl("restart", run)
    assert ctl.json("wait", run)["state"] == "succeeded" and starts(ctl, run, 2) == [2, 2]
    timeline = [each["event"] for each in ctl.json("report", run)["timeline"]]
    assert timeline.index("started") < timeline.index("restarted")
    assert "newer clusterctl" in ctl("status", run, env=release, status=1).stderr


def test_a_run_that_the_release_queued_waits_for_the_slots_of_todays(user, lab, release):
    ctl = lab.admit(user, nodes={"node1": {"slots": 1}, "node2": {"slots": 1}})
    gate = ctl.cwd / "gate"
    holder = ctl.json("launch", ctl.job("slot_holder.py", gate, name="holder"))["id"]
    queued = ctl.json("launch", ctl.job("slot_holder.py", 0, name="waits"), "--queue", env=release)["id"]
    assert ctl.json("status", queued)["state"] == "queued"
    given_up = ctl.json("launch", ctl.job("slot_holder.py", 0, name="leaves"), "--queue", env=release)["id"]
    assert ctl.json("stop", given_up)["state"] == "stopped"
    assert ctl.json("clean", given_up, "-y")["removed"]
    gate.touch()
    assert [ctl.json("wait", run)["state"] for run in (holder, queued)] == ["succeeded"] * 2
