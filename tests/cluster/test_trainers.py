"""ddp, fsdp and each ZeRO stage do the same arithmetic, so one rank of ddp gives the losses that all must give."""

import re
import sys

import pytest

from harness import User

pytestmark = pytest.mark.slow

STEPS = 8
# Losses are printed to four places, and sums over ranks round differently.
TOLERANCE = 2.5e-4


def copy_out(ctl, job):
    ctl("init", "--job", job)
    file = ctl.cwd / "jobs" / job / "job.yaml"
    file.write_text(file.read_text() + f"python: {sys.executable}\n")
    return file


def without_a_launcher(file):
    """It saves each node an import of torch."""
    file.write_text(re.sub(r"(?m)^launcher: \w+", "launcher: direct", file.read_text()))


def train(ctl, job, *arguments, status=0, **variables):
    variables = {"steps": STEPS, "global_batch": 24, "batch": 12, "log_every": 1, "save_every": 4} | variables
    settings = [f"-e{name}={value}" for name, value in variables.items()]
    done = ctl("launch", job, "--follow", *arguments, *settings, status=status)
    assert "Traceback" not in done.stdout
    return done.stdout + done.stderr


def losses(output):
    return {int(step): float(loss) for step, loss in re.findall(r"step (\d+)/\d+  loss (\S+)  tokens/s \d+", output)}


def after(step, by_step):
    return {each: loss for each, loss in by_step.items() if each > step}


@pytest.fixture(scope="module")
def on_one_node(lab, tmp_path_factory):
    ctl = lab.admit(User(tmp_path_factory.mktemp("one")))
    built_in = ctl.write("one.yaml", {"extends": "ddp", "launcher": "direct", "python": sys.executable})
    output = train(ctl, built_in, "--limit", "node1", batch=24)
    assert "world size 1" in output
    found = losses(output)
    assert len(found) == STEPS and found[1] > 5.5 and found[STEPS] < 4.5
    return found


@pytest.mark.parametrize(
    ("job", "name", "variables"),
    [
        pytest.param("ddp", "DDP", {"batch": 4}, id="ddp"),
        pytest.param("fsdp", "FSDP", {"batch": 6}, id="fsdp"),
        pytest.param("pretrain-gpt", "ZeRO-1", {"zero": 1, "batch": 6}, id="zero1"),
        pytest.param("pretrain-gpt", "ZeRO-2", {"batch": 16}, id="zero2"),
        pytest.param("pretrain-gpt", "ZeRO-3", {"zero": 3, "batch": 6}, id="zero3"),
    ],
)
def test_two_nodes_give_the_losses_of_one_and_resume_from_their_own_disks(ctl, lab, on_one_node, job, name, variables):
    file = copy_out(ctl, job)
    if job == "pretrain-gpt":  # test_pretrain_gpt.py runs it under its own launcher.
        without_a_launcher(file)
    variables = variables | {"checkpoint_dir": f"~/{name}"}
    unbroken = train(ctl, job, **variables)
    assert "world size 2" in unbroken and f"{name}, global batch 24" in unbroken
    assert losses(unbroken) == pytest.approx(on_one_node, abs=TOLERANCE)

    # As if the run had died while saving its last step, which only node1 finished.
    (lab.home("node2") / name / f"step{STEPS}/whole").unlink()
    if name == "ZeRO-2":
        for node in ("node1", "node2"):
            (lab.home(node) / name / "step4/whole").write_text("")  # As it was in the first release.
    without_a_launcher(file)
    resumed = train(ctl, job, **variables)
    assert "resumed from step 4" in resumed
    assert losses(resumed) == after(4, losses(unbroken))
    if name == "FSDP":
        # Torch itself would load the one shard that it finds, and leave the rest of the model untrained.
        assert "has the state of 2 ranks" in train(ctl, job, "--limit", "node1", status=1, **variables)


def test_fsdp_on_shared_storage_resumes_with_other_ranks_but_not_as_another_trainer(ctl, on_one_node, tmp_path):
    without_a_launcher(copy_out(ctl, "fsdp"))
    folder = tmp_path / "saved"
    train(ctl, "fsdp", checkpoint_dir=folder)
    (folder / f"step{STEPS}/whole").unlink()
    without_a_launcher(copy_out(ctl, "ddp"))
    refused = train(ctl, "ddp", "--limit", "node2", checkpoint_dir=folder, status=1)
    assert "step4 was saved with trainer FSDP, and this run has DDP" in refused
    refused = train(ctl, "fsdp", "--limit", "node2", checkpoint_dir=folder, global_batch=0, status=1)
    assert "trained with a global batch of 24, and this run would have 12" in refused
    resumed = train(ctl, "fsdp", "--limit", "node2", checkpoint_dir=folder)
    assert losses(resumed) == pytest.approx(after(4, on_one_node), abs=TOLERANCE)


def test_fp16_on_cpus_is_refused_before_anything_starts(ctl):
    copy_out(ctl, "fsdp")
    before = ctl.json("runs")
    assert "fp16 needs GPUs, and node1 has none" in train(ctl, "fsdp", precision="fp16", status=2)
    assert ctl.json("runs") == before
