"""Nodes with nvidia-smi over a stand-in NVML, and the real torch, which cannot use their GPUs."""

import json
import sys

import pytest

from frameworks import frameworks_venv
from harness import with_gpus

pytestmark = pytest.mark.slow
ON_NODE1 = ("--limit", "node1")


@pytest.fixture
def login(lab):
    """Gives node1 four GPUs, and its login some variables."""

    def exporting(assignments):
        with open(lab.home("node1") / ".bashrc", "a") as file:
            print(f"export {assignments}", file=file)

    with with_gpus(lab, node1={"count": 4}):
        exporting(f"PATH={sys.prefix}/bin:$PATH")
        yield exporting
    (lab.home("node1") / ".bashrc").unlink()


@pytest.mark.parametrize("job", ["pretrain-gpt", "job.yaml"])
def test_a_job_whose_torch_cannot_use_its_gpus_is_refused(ctl, login, job):
    ctl.job("own.py", python=sys.executable)
    ctl.write("code/own.py", "import torch\nprint('cuda' if torch.cuda.is_available() else 'cpu')")
    refusal = ctl("launch", job, "--follow", *ON_NODE1, status=1).stderr
    assert "cannot use the run's nvidia devices" in refusal and "CLUSTERCTL_USE_CPU" in refusal


def test_a_trainer_takes_the_cpu_only_when_it_is_told_to(user, lab, login):
    ctl = lab.admit(user, nodes={"node1": {"slots": 1}})
    output = ctl("launch", "ddp", "--follow", *ON_NODE1, "-e", "use_cpu=true", "-e", "steps=1").stdout
    assert "world size 1, cpu" in output


def seen_under_deepspeed(ctl, **keys):
    # With no torch that could use them, the launch is told that there are none. The variable still says which.
    keys = {"launcher": "deepspeed", "procs_per_node": 1, "env": {"CLUSTERCTL_ACCELERATOR": ""}} | keys
    output = ctl("launch", ctl.job("report.py", python=sys.executable, **keys), "--follow", *ON_NODE1).stdout
    (report,) = (json.loads(line.partition("] ")[2]) for line in output.splitlines() if '"argv"' in line)
    return report["env"].get("CUDA_VISIBLE_DEVICES")


def test_deepspeeds_ranks_get_the_logins_devices(ctl, login):
    login("CUDA_VISIBLE_DEVICES=2,3")
    assert seen_under_deepspeed(ctl) == "2,3"


def test_a_set_up_script_may_choose_only_among_the_leased_devices(ctl, login):
    ctl.write("code/choose.sh", "export CUDA_VISIBLE_DEVICES=3")
    assert seen_under_deepspeed(ctl, source="choose.sh", devices_per_proc=4) == "3"
    refusal = ctl("launch", ctl.job("report.py", source="choose.sh", procs_per_node=1), *ON_NODE1, status=1).stderr
    assert "sets CUDA_VISIBLE_DEVICES=3, and the run has leased only 0" in refusal


def test_accelerates_default_file_is_not_ignored_in_silence(ctl, tmp_path):
    (tmp_path / "accelerate").mkdir()
    (tmp_path / "accelerate/default_config.yaml").write_text("distributed_type: FSDP\n")
    job = ctl.job("report.py", launcher="accelerate", venv=str(frameworks_venv()), env={"HF_HOME": str(tmp_path)})
    assert "has distributed_type: FSDP, which this launch would ignore" in ctl("launch", job, status=1).stderr


def test_a_script_that_declares_deepspeeds_local_rank_is_given_it(ctl):
    job = ctl.job("own.py", launcher="deepspeed", python=sys.executable, procs_per_node=2)
    script = "p = __import__('argparse').ArgumentParser()\np.add_argument('--local_rank', default=-1)\n"
    ctl.write("code/own.py", script + "print(p.parse_args())")
    assert "rank 1] Namespace(local_rank='1')" in ctl("launch", job, "--follow", *ON_NODE1).stdout
