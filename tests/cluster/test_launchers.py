"""The launchers beyond torchrun, deepspeed and direct, each with its real framework."""

import json
import sys

import pytest

from frameworks import frameworks_venv
from harness import eventually, processes_of

pytestmark = pytest.mark.slow


def sums(output):
    return sorted(line for line in output.splitlines() if ": sum " in line)


TWO_RANKS = ["[node1 rank 0] 0 of 2 on node1: sum 3", "[node2 rank 1] 1 of 2 on node2: sum 3"]


@pytest.mark.parametrize("framework", ["accelerate", "colossalai"])
def test_an_all_reduce(ctl, framework):
    job = ctl.job("all_reduce.py", framework, launcher=framework, venv=str(frameworks_venv()))
    assert sums(ctl("launch", job, "--follow").stdout) == TWO_RANKS


def test_a_launcher_that_would_train_alone_on_each_node_fails_the_run(ctl):
    ctl.write("code/alone.yaml", {"compute_environment": "LOCAL_MACHINE", "distributed_type": "NO", "use_cpu": True})
    keys = {"launcher": "accelerate", "launcher_args": ["--config_file", "alone.yaml"], "venv": str(frameworks_venv())}
    run = ctl.json("launch", ctl.job("report.py", **keys), status=1)
    assert (run["cause"]["kind"], run["cause"]["message"]) == (
        "world_size",
        "its ranks were given a world size of 1, and the plan has 2",
    )
    assert ctl.lines(run["id"]) == []


def script_job(ctl, script, **keys):
    job = ctl.job("bash", "train.sh", launcher="node", python=sys.executable, **keys)
    ctl.write("code/train.sh", script)
    return job


def test_a_script_written_for_a_pytorch_job_on_uneven_nodes(user, lab):
    ctl = lab.admit(user, nodes={"node2": {"slots": 2}})
    script = """
        test "$RANK $WORLD_SIZE" = "$NODE_RANK $NNODES" || exit 9
        torchrun --nnodes $NNODES --node_rank $RANK --nproc_per_node $NPROC_PER_NODE \\
            --master_addr $MASTER_ADDR --master_port $MASTER_PORT all_reduce.py torch
    """
    printed = ctl("launch", script_job(ctl, script), "--follow").stdout
    # The ranks of one node share a pipe, and their lines may run together.
    assert all(f"{rank} of 3 on {node}: sum 6" in printed for rank, node in enumerate(["node1", "node2", "node2"]))
    assert "[node1] 0 of 3" in printed


def test_a_script_written_for_srun(ctl):
    script = """
        export MASTER_ADDR=$(scontrol show hostnames $SLURM_JOB_NODELIST | head -n 1)
        export MASTER_PORT=$((10000 + 10#${SLURM_JOBID: -4}))
        RANK=$SLURM_NODEID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS python all_reduce.py torch
    """
    printed = ctl("launch", script_job(ctl, script, slurm_variables=True), "--follow").stdout
    assert sums(printed) == ["[node1] 0 of 2 on node1: sum 3", "[node2] 1 of 2 on node2: sum 3"]


def test_a_script_whose_ranks_have_another_world_size_fails_unless_that_is_meant(ctl):
    script = "LOCAL_RANK=0 WORLD_SIZE=1 sleep 2"
    status = ctl.json("wait", ctl.json("launch", script_job(ctl, script), status=None)["id"], status=1)
    assert status["cause"]["kind"] == "world_size"
    ctl("launch", script_job(ctl, script, check_world_size=False), "--follow")


def test_a_script_is_blamed_and_stopped_with_all_that_it_started(ctl):
    job = script_job(ctl, '[ $RANK = 0 ] && python linger.py daemon; sleep 1; echo "no data"; exit 4', stop_grace="1s")
    run = json.loads(ctl("launch", job, "--follow", "--json", status=1).stdout.splitlines()[-1])
    assert (run["cause"]["node"], run["cause"]["message"]) == ("node2", "the command exited with status 4")
    assert run["cause"]["tail"] == ["no data"]
    eventually(lambda: not processes_of(run["id"]), seconds=10)
