"""How Slurm's endings and requests come out, where the lab would take minutes or lacks the GPUs."""

import pytest

from clusterctl.errors import BadInput
from clusterctl.inventory.loader import load_inventory
from clusterctl.node.run.slurm.programs import slots_in
from clusterctl.runs.job.model import load_job
from clusterctl.runs.slurm.script import request_for
from clusterctl.runs.slurm.states import run_of

# As Slurm 22.05 printed it.
CANCELLED = "slurmstepd-node2: error: *** JOB 4 ON node2 CANCELLED AT 2026-12-29T05:08:58{} ***\nsrun: got SIGCONT\n"


@pytest.fixture
def inventory(tmp_path):
    (tmp_path / "slurm.yaml").write_text("slurm: {login: 198.51.100.1, account: lab, qos: high, time: 1-00:30:00}")
    return load_inventory(tmp_path / "slurm.yaml")


@pytest.mark.parametrize(
    ("output", "job", "state", "kind"),
    [
        (CANCELLED.format(" DUE TO TIME LIMIT"), None, "failed", "time_limit"),
        (CANCELLED.format(" DUE TO PREEMPTION"), None, "failed", "preempted"),
        (CANCELLED.format(""), None, "stopped", None),
        ("", "NODE_FAIL", "failed", "node_lost"),
        ("", "FAILED", "failed", "slurm"),
        ("", None, "lost", "slurm"),
        ("", "PENDING", "queued", None),
    ],
)
def test_an_ending_is_told_even_after_slurm_has_forgotten_the_job(inventory, output, job, state, kind):
    look = {
        "spec": {"id": "run", "members": ["<node1>"], "first_attempt": 1, "launched": 0},
        "receipt": {"job": "4", "is_step": False},
        "job": job and {"state": job, "reason": "None"},
        "output": output,
        "node_views": [],
        "problems": {},
        "last_written": 9,
    } | dict.fromkeys(("is_live", "is_stopped", "is_released", "record", "workdir"), False)
    run = run_of(look, inventory.nodes[0], now=1000)
    assert (run.state, run.cause and run.cause["kind"]) == (state, kind)


@pytest.mark.parametrize(
    ("gres", "kind", "expected"),
    [
        ("gpu:h100:8(S:0-1),shard:64", None, ("gpu", 8)),
        ("gpu:a100:2,gpu:t4:4", "t4", ("gpu", 4)),
        ("gres/gpu:2", None, ("gpu", 2)),
        ("cpu=8,node=2,gres/gpu=16", None, ("gpu", 16)),
        ("(null)", None, (None, 0)),
    ],
)
def test_gpus_are_counted_in_each_of_slurms_spellings(gres, kind, expected):
    assert slots_in(gres, kind) == expected


def test_a_job_asks_for_the_gpus_that_its_ranks_take_and_their_share_of_the_processors(inventory, tmp_path):
    partition = {"name": "gpu", "nodes": 400, "usable": 390, "gres": "gpu", "slots": 8, "cpus": 96, "has_gres": True}

    def request(text):
        (tmp_path / "job.yaml").write_text(f"command: [train]\n{text}")
        job = load_job(tmp_path / "job.yaml", inventory, {}, ())
        return request_for(job, inventory.slurm | job.slurm, partition, None)

    asked = request("nodes: 2\nprocs_per_node: 4\nslurm: {qos: low, gpu_type: h100}")
    assert asked.accelerator == "nvidia"
    assert " ".join(asked.options[:7]) == (
        "--nodes=2 --partition=gpu --account=lab --qos=low --time=1470 --gres=gpu:h100:4 --cpus-per-task=48"
    )
    for text, complaint in (
        ("", "all 390 nodes"),
        ("slurm: {time: 90}", "at least a minute"),
        ("slurm: {qos: a b}", "one name"),
        ("slurm: {options: [--out=x]}", "sets --output itself"),
        ("slurm: {options: [--exclusive, --wait-all-nodes=1, --job=y]}", "sets --job-name itself"),
    ):
        with pytest.raises(BadInput, match=complaint):
            request(text)


def test_where_slurm_counts_no_gpus_a_job_that_wants_some_takes_whole_nodes(inventory, tmp_path):
    partition = {"name": "all", "nodes": 2, "usable": 2, "gres": None, "slots": 0, "cpus": 96}

    def request(slurm, has_gres=False):
        (tmp_path / "job.yaml").write_text(f"command: [train]\nslurm: {slurm}")
        job = load_job(tmp_path / "job.yaml", inventory, {}, ())
        return request_for(job, job.slurm, partition | {"has_gres": has_gres}, None)

    asked = request("{gpus: 8, accelerator: amd}")
    assert (asked.slots, asked.accelerator) == (8, "amd")
    assert " ".join(asked.options) == "--nodes=2 --partition=all --cpus-per-task=96 --exclusive --ntasks-per-node=1"
    assert request("{}").accelerator == "cpu" and "--exclusive" not in request("{}").options
    with pytest.raises(BadInput, match="does not count GPUs"):
        request("{accelerator: amd}")
    with pytest.raises(BadInput, match="needs 8 slots on each node, and the partition all has 0"):
        request("{gpus: 8}", has_gres=True)
