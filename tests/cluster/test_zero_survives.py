"""DeepSpeed ZeRO-2 on local disks, through each kind of fault, with no controller attached."""

import json
import re
import shutil
import sys

import pytest

from harness import REPOSITORY, Lab, eventually, living

STEPS, SAVE_EVERY = 100, 10
# For the trainer's loop. Without it, a fast machine would finish the run before it had met every fault.
WAIT_FOR_THE_FAULT = """
unpatched_batch_at = batch_at

def batch_at(tokens, step, rank, *others):
    while rank == 0 and step == 30 * int(os.environ["CLUSTERCTL_ATTEMPT"]) + 5:
        report("waiting, with the same loss")
        time.sleep(0.5)
    return unpatched_batch_at(tokens, step, rank, *others)
"""


def log_of(lab, run):
    return "".join(log.read_text() for log in lab.folder.glob(f"nodes/*/home/.local/*/*/runs/{run}/logs/*"))


def rank_of(run, rank):
    marks = {"CLUSTERCTL_RUN": run, "RANK": str(rank)}.items()
    ranks = [each for each in living() if marks <= (each.info["environ"] or {}).items()]
    return max((each for each in ranks if "train.py" in each.info["cmdline"]), key=lambda each: each.memory_info().rss)


def await_safe(lab, run, attempt):
    def is_safe():
        status = json.loads((lab.run_folder("node1", run) / "status.json").read_text())["run"]
        assert not status["ended"], status
        return (status["attempt"], status["safe_checkpoint"]) == (attempt, f"step{30 * attempt}")

    eventually(is_safe, 180)


@pytest.mark.slow
def test_pretrain_gpt_survives_a_killed_rank_a_frozen_rank_and_a_lost_disk_and_ends_with_the_same_loss(user, tmp_path):
    job = {"extends": "pretrain-gpt", "python": sys.executable, "nodes": 2, "failure_timeout": "5s", "stop_grace": "1s"}
    sizes = {"steps": STEPS, "save_every": SAVE_EVERY, "log_every": 5}
    user.write("calm.yaml", job | {"vars": sizes})
    user.write(
        "rough.yaml", job | {"vars": sizes | {"restarts": 3, "spares": 1}, "stall_timeout": "5s", "progress": "loss"}
    )
    (tmp_path / "nodes").mkdir()
    with Lab(tmp_path / "nodes", "loopback", 3) as lab:
        ctl = lab.admit(user)
        last_loss = rf"step {STEPS}/{STEPS}  loss (\S+)"
        undisturbed = re.search(last_loss, ctl("launch", "calm.yaml", "--follow").stdout)[1]

        loop = shutil.copytree(REPOSITORY / "jobs/pretrain-gpt", ctl.cwd / "jobs/pretrain-gpt") / "loop.py"
        loop.write_text(loop.read_text() + WAIT_FOR_THE_FAULT)
        run = ctl.json("launch", "rough.yaml")["id"]
        await_safe(lab, run, attempt=1)
        rank_of(run, 1).kill()
        await_safe(lab, run, attempt=2)
        rank_of(run, 0).suspend()
        await_safe(lab, run, attempt=3)
        lab("kill", "node2")
        shutil.rmtree(lab.home("node2") / "clusterctl")
        status = ctl.json("wait", run)

        assert (status["attempt"], status["nodes"]) == (4, ["node1", "node3"])
        assert [past["kind"] for past in status["history"]][1:] == ["hang", "node_lost"]
        assert sorted(re.findall(r"resumed from step (\d+)", log_of(lab, run))) == ["30", "60", "90"]
        assert log_of(lab, run).count("==> Fetched") == 1  # By the spare.
        assert re.search(last_loss, log_of(lab, run))[1] == undisturbed
