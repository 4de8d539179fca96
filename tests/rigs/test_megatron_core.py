"""pretrain-gpt-megatron-core on CPUs, in the environment that bootstrap makes from its environment.yaml.

It trains the model of the job ddp from the same weights, so one rank of ddp gives the losses that all layouts must.
"""

import json
import re
import shutil

import pytest

from harness import Lab, User, eventually

pytestmark = [pytest.mark.rig, pytest.mark.slow, pytest.mark.timeout(1800)]

JOB = "pretrain-gpt-megatron-core"
STEPS = 12
SIZES = {"steps": STEPS, "global_batch": 24, "batch": 6, "log_every": 1, "save_every": 4}
BOTH = {"tensor_parallel": 2, "pipeline_parallel": 2}
# Losses are printed to four places, and sums over ranks round differently.
TOLERANCE = 2.5e-4
# For the trainer's loop. Without it, the run could finish before the node is lost.
WAIT_FOR_THE_FAULT = """
unpatched_batch_at = batch_at

def batch_at(tokens, step, *others):
    while step == 7 and os.environ["CLUSTERCTL_ATTEMPT"] == "1":
        time.sleep(1)
    return unpatched_batch_at(tokens, step, *others)
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("loopback"), "loopback", 4) as lab:
        # The tests' shortcuts would hide a need for a compiler.
        for login_script in lab.folder.glob("nodes/*/bin/enter"):
            login_script.write_text(re.sub(r"export PYTHONPATH=.*\n", "", login_script.read_text()))
        only_this = json.dumps({"clusterctl_jobs": JOB, "clusterctl_packages": []})
        ctl = lab.admit(User(tmp_path_factory.mktemp("bootstrap")))
        ctl("bootstrap", "--tags", "environment", "--limit", "node1", "-e", only_this)
        # Loopback nodes see each other's files, so one install of torch will do.
        for node in ("node2", "node3", "node4"):
            (lab.home(node) / "clusterctl").mkdir(exist_ok=True)
            (lab.home(node) / "clusterctl/envs").symlink_to(lab.home("node1") / "clusterctl/envs")
        yield lab


def launch_arguments(ctl, nodes, ranks_on_each, keys=None, **variables):
    job = {"extends": JOB, "nodes": nodes, "procs_per_node": ranks_on_each, "vars": SIZES | variables}
    return "launch", ctl.write("job.yaml", job | (keys or {}))


def train(ctl, *layout, status=0, **variables):
    done = ctl(*launch_arguments(ctl, *layout, **variables), "--follow", status=status)
    assert status or not re.search("Traceback|Warning", done.stdout), done.stdout
    return done.stdout + done.stderr


def losses(output, after=0):
    found = re.findall(r"step (\d+)/\d+  loss (\S+)  tokens/s \d+", output)
    return {int(step): float(loss) for step, loss in found if int(step) > after}


def forget_the_last_save(lab, folder):
    (lab.home("node1") / folder / f"step{STEPS}/whole").unlink()


@pytest.fixture(scope="module")
def of_ddp(lab, tmp_path_factory):
    ctl = lab.admit(User(tmp_path_factory.mktemp("ddp")))
    output = train(ctl, 1, 1, {"extends": "ddp", "venv": JOB})
    assert len(losses(output)) == STEPS and losses(output)[1] > 5.5 and losses(output)[STEPS] < 4.5
    return output


@pytest.fixture(scope="module")
def of_both(lab, tmp_path_factory):
    ctl = lab.admit(User(tmp_path_factory.mktemp("both")))
    output = train(ctl, 2, 2, **BOTH, checkpoint_dir="~/both")
    assert "tensor 2 x pipeline 2 x data 1" in output
    return output


def test_tensor_2_by_pipeline_2_gives_the_losses_of_pipeline_2_alone_and_of_ddp(ctl, of_both, of_ddp):
    alone = train(ctl, 2, 1, pipeline_parallel=2)
    assert "tensor 1 x pipeline 2 x data 1" in alone
    print(*(losses(output) for output in (of_both, alone, of_ddp)), sep="\n")
    assert losses(of_both) == pytest.approx(losses(alone), abs=TOLERANCE)
    assert losses(of_both) == pytest.approx(losses(of_ddp), abs=TOLERANCE)


def test_it_resumes_on_a_spare_after_a_node_is_lost_with_its_disk(ctl, lab, of_both):
    ctl("init", "--job", JOB)
    loop = ctl.cwd / "jobs" / JOB / "loop.py"
    loop.write_text(loop.read_text() + WAIT_FOR_THE_FAULT)
    run = ctl.json(*launch_arguments(ctl, 2, 2, **BOTH, restarts=1, spares=1), "--limit", "node1,node3,node4")["id"]

    def is_safe():
        status = json.loads((lab.run_folder("node1", run) / "status.json").read_text())["run"]
        assert not status["ended"], status
        return status["safe_checkpoint"] == "step4"

    eventually(is_safe, 600)
    lab("kill", "node3")
    shutil.rmtree(lab.home("node3") / "clusterctl")
    status = ctl.json("wait", run)

    assert (status["attempt"], status["nodes"]) == (2, ["node1", "node4"])
    assert [past["kind"] for past in status["history"]] == ["node_lost"]
    log = "\n".join(ctl.lines(run))
    assert losses(log.partition("resumed from step 4")[2]) == losses(of_both, after=4)


def test_a_new_run_resumes_from_the_nodes_own_disks_in_another_layout_but_needs_them_all(ctl, lab, of_both):
    forget_the_last_save(lab, "both")
    refused = train(ctl, 1, 1, checkpoint_dir="~/both", status=1)
    assert re.search(r"no node of this run has \S+/step8/__2_0.distcp", refused)
    resumed = train(ctl, 2, 1, checkpoint_dir="~/both")
    assert "tensor 1 x pipeline 1 x data 2" in resumed and "resumed from step 8" in resumed
    assert losses(resumed) == pytest.approx(losses(of_both, after=8), abs=TOLERANCE)
    # The first layout had this file on node1, and the second has it on node2.
    assert not (lab.home("node1") / f"both/step{STEPS}/__1_0.distcp").exists()


def test_bf16_resumes_from_shared_storage_but_not_in_another_precision(ctl, lab, of_ddp):
    folder = lab.home("node1") / "bf16"
    variables = {"pipeline_parallel": 2, "precision": "bf16", "checkpoint_dir": str(folder)}
    unbroken = train(ctl, 2, 1, **variables)
    assert losses(unbroken) == pytest.approx(losses(of_ddp), abs=0.02) and losses(unbroken) != losses(of_ddp)
    forget_the_last_save(lab, "bf16")
    refused = train(ctl, 1, 1, checkpoint_dir=str(folder), status=1)
    assert "saved with trainer Megatron-Core in bf16, and this run has Megatron-Core in fp32" in refused
    assert losses(train(ctl, 2, 1, **variables)) == losses(unbroken, after=8)
