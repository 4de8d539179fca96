"""Whether the recipes' pinned versions suit the hardware and the frameworks."""

import subprocess

import pytest
import yaml
from packaging.requirements import Requirement

from harness import REPOSITORY


def read(job, file):
    return yaml.safe_load((REPOSITORY / "jobs" / job / file).read_text())


def pins(job, machine):
    wanted = map(Requirement, read(job, "environment.yaml")["packages"])
    return [
        f"{each.name}{each.specifier}"
        for each in wanted
        if each.name.startswith("torch") and (not each.marker or each.marker.evaluate({"platform_machine": machine}))
    ]


@pytest.mark.parametrize(("machine", "build"), [("x86_64", "+cpu"), ("aarch64", "")])
def test_modellink_gets_a_torch_without_cuda(machine, build):
    expected = [f"torch==2.1.0{build}", "torch-npu==2.1.0.post6", f"torchvision==0.16.0{build}"]
    assert pins("modellink-llama2", machine) == expected


def test_llamafactory_gets_a_torch_under_which_it_loads_vision_models():
    assert not [each for each in pins("llamafactory-lora", "x86_64") if each.startswith("torch==2.9.")]


@pytest.mark.parametrize("job", ["pretrain-gpt-megatron", "colossalai-llama"])
@pytest.mark.parametrize(
    ("capability", "cuda", "is_refused"),
    [
        ("10.0", "12.1", True),
        ("12.0", "12.4", True),
        ("10.0", "12.8", False),
        ("10.3", "13.0", False),
        ("9.0", "12.1", False),
    ],
)
def test_blackwell_is_refused_first_of_all_under_an_old_cuda(tmp_path, job, capability, cuda, is_refused):
    for program, answer in {"nvidia-smi": capability, "python3": cuda}.items():
        (tmp_path / program).write_text(f"#!/bin/sh\necho {answer}\n")
        (tmp_path / program).chmod(0o755)
    step = read(job, "job.yaml")["before"][0]["run"]
    done = subprocess.run(step, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, capture_output=True, text=True)
    assert (done.returncode, "need CUDA 12.8 or later" in done.stderr) == (int(is_refused), is_refused)
