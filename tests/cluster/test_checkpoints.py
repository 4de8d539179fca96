"""Checkpoints that outlive ranks, nodes and runs. Loopback nodes have a home each, and so share no checkpoint."""

import contextlib
import glob
import json
import os
import re
import shutil
import signal

import pytest

from harness import Lab, eventually

QUICK = {"failure_timeout": "3s", "stop_grace": "1s", "nodes": 2, "checkpoints": "ckpt"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("three"), "loopback", 3) as lab:
        yield lab


@pytest.fixture
def ctl(user, lab, tmp_path):
    user.orders = tmp_path / "orders"
    user.orders.mkdir()
    yield lab.admit(user)
    for drained in lab.folder.glob("nodes/*/home/.local/state/clusterctl/drained.json"):
        drained.unlink()


def log_of(lab, run):
    return "".join(log.read_text() for log in lab.folder.glob(f"nodes/*/home/.local/*/*/runs/{run}/logs/*"))


def await_safe(lab, run, name):
    status = lab.run_folder("node1", run) / "status.json"
    eventually(lambda: (json.loads(status.read_text())["run"] or {}).get("safe_checkpoint") == name)


class Saving:
    """A run of shards.py, followed on the nodes' disks so that no controller is attached."""

    def __init__(self, ctl, lab, *words, hold, options=(), **keys):
        self.ctl, self.lab = ctl, lab
        self.hold(hold)
        self.id = ctl.json("launch", ctl.job("shards.py", ctl.orders, *words, **QUICK | keys), *options)["id"]

    def hold(self, step):
        (self.ctl.orders / "hold").write_text(str(step))

    def log(self):
        return log_of(self.lab, self.id)

    def started(self, attempt, ranks=2):
        """The steps that the ranks resumed from, which they do only with every shard intact, and their processes."""
        pattern = rf"attempt {attempt} starts at step (\d+) as (\d+)"
        eventually(lambda: len(re.findall(pattern, self.log())) == ranks)
        found = re.findall(pattern, self.log())
        return {int(step) for step, _ in found}, [int(pid) for _, pid in found]

    def await_safe(self, step):
        await_safe(self.lab, self.id, f"global_step{step}")

    def stall(self, rank, step):
        (self.ctl.orders / f"stall-{rank}").touch()
        self.hold(step)
        eventually(lambda: f"stalled in step {step}" in self.log())

    def workdir(self, node):
        return self.lab.home(node) / "clusterctl" / self.id

    def finish(self):
        (self.ctl.orders / "finish").touch()
        status = self.ctl.json("wait", self.id)
        (self.ctl.orders / "finish").unlink()
        return status


def shards_under(folder):
    """Not by Path.rglob, which fails if a folder is removed meanwhile."""
    paths = glob.glob("**/rank*.pt", root_dir=folder, recursive=True, include_hidden=True)
    return sorted("/".join((folder / path).parts[-2:]) for path in paths)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_outlives_a_rank_killed_in_a_save_and_a_node_lost_with_its_disk(ctl, lab):
    run = Saving(ctl, lab, hold=3, restarts=2, spares=1)
    run.await_safe(3)
    run.stall(rank=1, step=4)
    eventually(lambda: (run.workdir("node1") / "ckpt/latest").read_text() == "global_step4")
    run.hold(3)
    os.kill(run.started(1)[1][0], signal.SIGKILL)
    assert run.started(2)[0] == {3}
    for rank, node in enumerate(["node1", "node2"]):
        assert shards_under(run.workdir(node) / "ckpt.set-aside/attempt-1") == [f"global_step4/rank{rank}.pt"]
    assert shards_under(run.workdir("node2") / "ckpt/global_step2") == ["global_step2/rank1.pt"]

    run.hold(7)
    run.await_safe(7)
    newest_two = [f"global_step{step}/rank{rank}.pt" for step in (6, 7) for rank in (0, 1)]
    vault = run.workdir("node1") / f".clusterctl-vault-{run.id}"
    eventually(lambda: set(shards_under(vault)) <= set(newest_two))
    lab("kill", "node2")
    try:
        shutil.rmtree(run.workdir("node2"))
        assert run.started(3)[0] == {7}
        assert shards_under(run.workdir("node3") / "ckpt") == newest_two[2:]
        assert run.finish()["nodes"] == ["node1", "node3"]
        eventually(lambda: not vault.exists())
    finally:
        lab.restore_afresh()


def test_what_rank_0_alone_saves_outlives_its_node_in_a_run_that_goes_on_smaller(user, ctl, lab):
    lab.admit(user, head="node2")
    run = Saving(ctl, lab, "--only-rank-0", hold=2, restarts=1, min_nodes=1)
    run.await_safe(2)
    lab("kill", "node1")
    try:
        shutil.rmtree(run.workdir("node1"))
        assert run.started(2, ranks=1)[0] == {2}
        assert run.finish()["nodes"] == ["node2"]
    finally:
        lab.restore_afresh()


def test_on_shared_storage_nothing_is_copied_and_a_partial_checkpoint_is_set_aside(ctl, lab, tmp_path):
    folder = tmp_path / "shared/ckpt"
    run = Saving(ctl, lab, f"--folder={folder}", hold=2, restarts=1, checkpoints=str(folder))
    run.await_safe(2)
    run.stall(rank=1, step=3)
    run.hold(2)
    os.kill(run.started(1)[1][0], signal.SIGKILL)
    assert run.started(2)[0] == {2}
    assert "global_step3/rank1.pt" in shards_under(folder.with_name("ckpt.set-aside"))
    pinned = list(folder.parent.glob(".clusterctl-vault-*/**/rank*.pt"))
    assert pinned and all(path.samefile(folder.joinpath(*path.parts[-2:])) for path in pinned)
    run.finish()


def test_a_new_run_on_other_nodes_resumes_from_a_stopped_one_and_a_third_from_its_success(ctl, lab):
    old = Saving(ctl, lab, hold=2)
    old.await_safe(2)
    old.stall(rank=1, step=3)
    ctl("stop", old.id)
    before = [contents(old.workdir(node)) for node in ("node1", "node2")]
    new = Saving(ctl, lab, hold=4, nodes="node[2-3]", options=["--resume-from", old.id])
    assert new.started(1)[0] == {2}
    new.finish()
    assert [contents(old.workdir(node)) for node in ("node1", "node2")] == before
    third = Saving(ctl, lab, hold=4, nodes="node1", options=["--resume-from", new.id])
    assert third.started(1, ranks=1)[0] == {4}
    third.finish()
    ctl("drain", "node3")
    ctl("restart", new.id, "--sync", "--min-nodes", "1")
    assert new.started(2, ranks=1)[0] == {4}
    new.finish()


def test_a_run_that_named_no_checkpoints_can_be_resumed_from_and_one_that_saved_none_cannot(ctl, lab):
    old = Saving(ctl, lab, hold=2, checkpoints="")
    eventually(lambda: old.log().count("saved step 2") == 2)
    old.stall(rank=1, step=3)
    ctl("stop", old.id)
    new = Saving(ctl, lab, hold=2, options=["--resume-from", old.id])
    assert new.started(1)[0] == {2}
    new.finish()
    elsewhere = ctl.job("shards.py", ctl.orders, **QUICK | {"checkpoints": "other"})
    done = ctl("launch", elsewhere, "--resume-from", old.id, "--follow", status=1)
    assert f"{old.id} left none" in done.stderr


def test_unnumbered_shards_come_back_from_one_save_without_what_is_excluded(ctl, lab):
    folder = "{{ home }}/overwritten"
    keys = QUICK | {"checkpoints": {"path": folder, "exclude": ["samples/"]}, "restarts": 1, "spares": 1}
    job = ctl.job("overwrites.py", folder, ctl.orders, **keys)
    run = ctl.json("launch", job)["id"]

    def is_copied(step):
        with contextlib.suppress(FileNotFoundError):  # Older copies go meanwhile.
            shards = [
                lab.home(node).glob(f".clusterctl-vault-{run}/parts/*[0-9]/files/last_rank{rank}.pt")
                for rank, node in enumerate(["node2", "node1"])
            ]
            return all(str(step) in {path.read_text() for path in each} for each in shards)

    for step in (1, 2, 3):
        (ctl.orders / str(step)).touch()
        eventually(lambda step=step: is_copied(step))
    (ctl.orders / "4").touch()
    eventually(lambda: (ctl.orders / "stalled").exists() and ctl.json("status", run)["safe_checkpoint"])
    assert re.search(r"checkpoint +last_rank0.pt \(safe\)", ctl("status", run).stdout)
    lab("kill", "node2")
    try:
        assert ctl.json("wait", run)["nodes"] == ["node1", "node3"]
        found = {path.name: text for path, text in contents(lab.home("node3") / "overwritten").items()}
        assert found == dict.fromkeys(["last_rank0.pt", "last_rank1.pt", "last_epoch.txt"], b"3")
    finally:
        lab.restore_afresh()


def diverged(ctl, lab, job, last_good):
    run = ctl.json("launch", job)["id"]
    await_safe(lab, run, last_good)
    (ctl.orders / "diverge").touch()
    eventually(lambda: "loss nan" in log_of(lab, run))
    (ctl.orders / "save").touch()
    return ctl.json("wait", run, status=None)


def test_a_restart_after_a_nan_loss_resumes_from_the_last_good_checkpoint_though_the_job_deleted_it(ctl, lab):
    job = ctl.job("diverges.py", ctl.orders, "s_{step}.pt", "2", **QUICK | {"nodes": 1, "restarts": 1, "spares": 1})
    status = diverged(ctl, lab, job, "s_5.pt")
    assert (status["state"], status["attempt"]) == ("succeeded", 2)
    assert re.search(r"found \[.*'s_5.pt'\]", log_of(lab, status["id"]))
    aside = lab.home("node1") / "clusterctl" / status["id"] / "ckpt.set-aside/attempt-1"
    assert sorted(os.listdir(aside)) == ["s_8.pt", "s_9.pt"]


def test_a_run_that_rotated_its_checkpoints_away_under_a_nan_loss_is_resumed_from_the_last_good_one(ctl, lab):
    job = ctl.job("diverges.py", ctl.orders, "step{step}/rank{rank}.pt", "1", **QUICK)
    old = diverged(ctl, lab, job, "step5")
    assert old["state"] == "failed"
    done = ctl("launch", job, "--resume-from", old["id"], "--follow")
    assert done.stdout.count("found ['step5/rank0.pt', 'step5/rank1.pt']") == 2


@pytest.mark.parametrize(
    ("checkpoints", "problem"),
    [
        ({"path": "ckpt", "rate": "fast"}, "'rate' must be bytes a second"),
        ({"rate": "1GiB"}, "'checkpoints' has no 'path'"),
        ({"path": "ckpt", "exclude": ["# samples"]}, "'# samples' in the checkpoints' 'exclude' is no pattern"),
        ("s3://bucket/ckpt", "'checkpoints' must be the folder on the nodes"),
        ("shards.py", "the job's 'checkpoints', is not a folder"),
    ],
)
def test_a_folder_that_cannot_be_kept_is_refused(ctl, checkpoints, problem):
    assert problem in ctl("launch", ctl.job("shards.py", checkpoints=checkpoints), status=None).stderr


def test_a_head_needs_no_place_for_checkpoints(user, ctl, lab):
    lab.admit(user, head="node3")
    (lab.home("node3") / "disk").write_text("not mounted here")
    ctl("launch", ctl.job("true", nodes="node[1-2]", checkpoints="{{ home }}/disk/ckpt"), "--follow")
    eventually(lambda: os.listdir(lab.home("node1") / "disk") == [])
