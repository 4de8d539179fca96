"""scripts/gpu-check, as far as it can be tried with no GPU."""

import os
import subprocess
import sys

import pytest

from harness import REPOSITORY, living

pytestmark = pytest.mark.slow


def gpu_check(folder, *options):
    env = os.environ | {"PYTHON": sys.executable, "CUDA_VISIBLE_DEVICES": "", "TMPDIR": str(folder)}
    argv = [REPOSITORY / "scripts/gpu-check", *options]
    done = subprocess.run(argv, cwd=folder, env=env, capture_output=True, text=True)
    assert not done.stderr and os.listdir(folder) == ["gpu-check.txt"]
    return done, (folder / "gpu-check.txt").read_text()


@pytest.mark.parametrize(("python", "reason"), [(sys.executable, "there is no GPU"), ("nowhere", "No such file")])
def test_with_no_gpu_it_says_so_and_fails(tmp_path, python, reason):
    done, report = gpu_check(tmp_path, "--python", python)
    assert done.returncode == 1 and report.startswith("FAIL  GPUs")
    assert reason in done.stdout and reason in report


@pytest.mark.rig
def test_every_check_passes_on_cpus_and_leaves_nothing(tmp_path):
    done, report = gpu_check(tmp_path, "--python", sys.executable, "--use-cpu")
    passed = {line[6:32].strip() for line in done.stdout.splitlines() if line.startswith("pass")}
    assert done.returncode == 0, report
    assert passed >= {"doctor", "all-reduce", "top, resume", "ddp", "fsdp", "pretrain-gpt"}
    assert not [each for each in living() if str(tmp_path) in (each.info["environ"] or {}).get("HOME", "")]
