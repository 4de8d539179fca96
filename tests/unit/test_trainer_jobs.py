"""What the job files of the built-in trainers refuse."""

from pathlib import Path

import pytest
import yaml

from clusterctl import shipped
from clusterctl.errors import BadInput
from clusterctl.inventory.native import parse_native
from clusterctl.runs.job.model import load_job

MEGATRON = "pretrain-gpt-megatron-core"


def command(settings, name="pretrain-gpt", **facts):
    inventory = parse_native("nodes: [a, b]", Path("inventory.yaml"))
    given = dict(setting.split("=") for setting in settings.split())
    job = load_job(shipped.JOBS / name / "job.yaml", inventory, given, ())
    return job.program({"world_size": 2, "accelerator": "cpu", "node": "a", "node_rank": 0} | facts)["command"]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ("heads=0", "must be whole numbers above 0"),
        ("steps=many", "must be whole numbers above 0"),
        ("batch=1.5", "must be whole numbers above 0"),
        ("lr=fast", "They are 'fast' and '0'"),
        ("heads=5", r"width \(64\) must be a multiple of heads \(5\)"),
        ("global_batch=33", r"global_batch \(33\) must be a multiple of the number of ranks \(2\)"),
        ("global_batch=-2", "must be a multiple of the number of ranks"),
        ("global_batch=48", r"share of global_batch is 24, which batch \(16\) does not divide"),
        ("precision=fp8", "precision is 'fp8'"),
        ("precision=fp16", "fp16 needs GPUs, and a has none"),
        ("zero=0", "no ZeRO stage '0'"),
        ("zero=4", "no ZeRO stage '4'"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(settings, reason):
    with pytest.raises(BadInput, match=reason):
        command(settings)


@pytest.mark.parametrize("setting", ["global_batch=2", "global_batch=64", "precision=fp16", "zero=3", "steps=10_000"])
def test_what_can_work_reaches_the_trainer(setting):
    assert "--" + setting.replace("global_", "global-") in command(setting, accelerator="nvidia")


@pytest.mark.parametrize("name", ["ddp", "fsdp"])
def test_the_three_have_the_same_variables_and_checks_but_for_zero(name):
    zero, other = (yaml.safe_load((shipped.JOBS / job / "job.yaml").read_text()) for job in ("pretrain-gpt", name))
    assert other["vars"] | {"zero": 2} == zero["vars"]
    assert other["checkpoints"] == zero["checkpoints"]
    assert other["require"] == [each for each in zero["require"] if "zero" not in each["that"]]
    assert other["command"][1:] == [word for word in zero["command"][1:] if "zero" not in word]


def test_megatron_has_the_variables_of_ddp():
    ddp, megatron = (yaml.safe_load((shipped.JOBS / job / "job.yaml").read_text()) for job in ("ddp", MEGATRON))
    assert ddp["vars"].items() <= megatron["vars"].items()
    assert megatron["command"][3:] == ddp["command"][1:]
    assert all(each in megatron["require"] for each in ddp["require"] if "global_batch" not in each["that"])


@pytest.mark.parametrize("ranks", [1, 3, 16])
def test_megatrons_defaults_suit_any_number_of_ranks(ranks):
    assert command("", MEGATRON, world_size=ranks)[1:3] == ["--tensor-parallel=1", "--pipeline-parallel=1"]


def test_megatron_splits_the_global_batch_among_replicas_rather_than_ranks():
    assert "--global-batch=3" in command(
        "tensor_parallel=2 pipeline_parallel=2 global_batch=3", MEGATRON, world_size=12
    )


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ("tensor_parallel=0", "must be whole numbers above 0"),
        ("pipeline_parallel=two", "must be whole numbers above 0"),
        ("tensor_parallel=4 pipeline_parallel=2", r"ranks \(12\) must be a multiple of tensor_parallel \(4\) times"),
        ("tensor_parallel=16", r"ranks \(12\) must be a multiple"),
        ("tensor_parallel=4 heads=2", r"must divide both heads \(2\)"),
        ("tensor_parallel=3 heads=6 width=48", "and the vocabulary of 256"),
        ("pipeline_parallel=3", r"layers \(2\) must be a multiple of pipeline_parallel \(3\)"),
        ("tensor_parallel=2 global_batch=8", r"number of replicas \(6\)"),
        ("tensor_parallel=2 global_batch=144", r"share of global_batch is 24, which batch \(16\)"),
    ],
)
def test_a_layout_that_megatron_cannot_run_is_refused_with_the_reason(settings, reason):
    with pytest.raises(BadInput, match=reason):
        command(settings, MEGATRON, world_size=12)
