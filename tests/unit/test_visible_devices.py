import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from clusterctl.errors import BadInput
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.control import torch_check
from clusterctl.node.run.planning.launchers import accelerate
from clusterctl.node.run.slots.visible_devices import ACCELERATOR, USE_CPU, restored, saved, settled
from clusterctl.runs.planning.node_facts import NodeFacts
from clusterctl.runs.planning.slot_requests import assign_slots
from harness import REPOSITORY

CUDA, HIP, ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
NVIDIA, SLURM = {ACCELERATOR: "nvidia"}, {"CLUSTERCTL_SLURM_JOB": "7", CUDA: "4,5"}


@pytest.mark.parametrize(
    ("env", "inherited", "leased", "expected"),
    [
        ({CUDA: "5"}, SLURM, {}, NVIDIA | {CUDA: "5"}),
        ({}, SLURM, {}, NVIDIA | {CUDA: "4,5"}),
        ({}, {}, {CUDA: "2"}, NVIDIA | {CUDA: "2"}),
        ({CUDA: ""}, {}, {CUDA: "2"}, {CUDA: ""}),
        ({CUDA: ""}, {CUDA: ""}, {}, NVIDIA | {CUDA: ""}),
        ({CUDA: "2", USE_CPU: "True"}, {}, {CUDA: "2"}, {CUDA: "", USE_CPU: "True"}),
    ],
    ids=["among Slurm's", "unset under Slurm", "unset", "hidden by the job", "hidden by the login", "on CPUs"],
)
def test_what_the_ranks_see(env, inherited, leased, expected):
    assert settled(NVIDIA | env, inherited, leased) == expected


@pytest.mark.parametrize(
    ("env", "inherited", "leased"),
    [(NVIDIA | {CUDA: "0,1"}, SLURM, {}), ({ACCELERATOR: "amd", HIP: "0", ROCR: "3"}, {}, {HIP: "0"})],
)
def test_devices_that_are_not_the_runs_are_refused(env, inherited, leased):
    with pytest.raises(Refusal, match="only"):
        settled(env, inherited, leased)


@pytest.mark.parametrize("before", [{}, {CUDA: "4,5"}, {HIP: "1"}])
def test_what_a_launcher_does_to_them_is_undone(before):
    from_the_first_node = saved({CUDA: "0,1", "RANK": "8"}, 0)
    assert restored(saved(before, 8) | from_the_first_node, 8) == before | {"RANK": "8"}


def test_a_container_is_given_the_devices_that_the_login_chose():
    def slots(chosen):
        job = SimpleNamespace(container=True, procs_per_node=2, devices_per_proc=None)
        survey = {"preset": {CUDA: chosen}, "accelerators": {"kind": "nvidia", "ids": list("01234567")}}
        return assign_slots(job, NodeFacts(SimpleNamespace(name="a", slots=None), survey, "", ""), {}, None)["slots"]

    assert slots("4,5") == [4, 5]
    with pytest.raises(BadInput, match="cannot choose a container's devices"):
        slots("GPU-1f")


@pytest.mark.parametrize(
    ("source", "expected"),
    [("from torch import nn", True), ("import own", True), ("import jax, torch", False), ("import json", False)],
)
def test_a_script_computes_with_torch_unless_it_has_another_framework(tmp_path, source, expected):
    (tmp_path / "own.py").write_text("import transformers")
    (tmp_path / "train.py").write_text(source)
    assert torch_check.computes_with_torch(str(tmp_path / "train.py")) is expected


def test_a_torch_that_finds_its_devices_passes(tmp_path):
    (tmp_path / "torch.py").write_text("__version__ = '2'\nclass cuda:\n    is_available = lambda: True")
    assert torch_check.refusal_of(sys.executable, NVIDIA | {"PYTHONPATH": str(tmp_path)}) is None


@pytest.mark.slow
def test_the_built_in_trainers_do_not_fall_back_to_the_cpu():
    env = os.environ | NVIDIA | {CUDA: ""}
    argv = [sys.executable, "-B", "-c", "import loop; loop.choose_device()"]
    done = subprocess.run(argv, cwd=REPOSITORY / "jobs/pretrain-gpt", env=env, capture_output=True, text=True)
    assert done.returncode == 1 and "was given nvidia devices" in done.stderr


@pytest.mark.parametrize(
    ("text", "arguments", "ignored"),
    [
        ("distributed_type: DEEPSPEED\nmixed_precision: 'no'\n", [], "distributed_type"),
        ('{\n  "distributed_type": "MULTI_GPU",\n  "mixed_precision": "bf16"\n}', [], "mixed_precision"),
        ("distributed_type: FSDP\nmixed_precision: bf16\n", ["--use_fsdp"], "mixed_precision"),
        ("dynamo_config:\n  dynamo_backend: INDUCTOR\n", [], "dynamo_backend"),
        ("distributed_type: FSDP\nmixed_precision: bf16\n", ["--multi_gpu", "--mixed-precision=no"], None),
        ("distributed_type: FSDP\n", ["--config_file", "own.yaml"], None),
        ("distributed_type: 'NO'\n# mixed_precision: bf16\n", [], None),
    ],
)
def test_accelerates_default_file_is_refused_only_where_it_would_be_overruled(tmp_path, text, arguments, ignored):
    (file := tmp_path / "huggingface/accelerate/default_config.yaml").parent.mkdir(parents=True)
    file.write_text(text)
    try:
        accelerate.check_default_config(accelerate.overruled(arguments), {"XDG_CACHE_HOME": str(tmp_path)})
    except Refusal as refusal:
        assert f"has {ignored}:" in refusal.problem
    else:
        assert ignored is None
