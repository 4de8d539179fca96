"""What the job files of ddp, fsdp and pretrain-gpt refuse."""

from pathlib import Path

import pytest
import yaml

from clusterctl import shipped
from clusterctl.errors import BadInput
from clusterctl.inventory.native import parse_native
from clusterctl.runs.job.model import load_job


def command(settings, **facts):
    inventory = parse_native("nodes: [a, b]", Path("inventory.yaml"))
    given = dict(setting.split("=") for setting in settings.split())
    job = load_job(shipped.JOBS / "pretrain-gpt/job.yaml", inventory, given, ())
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
