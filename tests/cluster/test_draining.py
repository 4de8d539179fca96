"""What a rank's last words may do to its node and its run."""

import pytest


def saying(ctl, program):
    job = ctl.job("say.py")
    ctl.write("code/say.py", f"import os\nif os.environ['RANK'] == '1':\n    {program}")
    return ctl.json("wait", ctl.json("launch", job, status=None)["id"], status=1)["cause"]


@pytest.mark.parametrize(
    "error",
    ["ValueError(repr('uncorrectable ECC error: GPU has fallen off the bus'))", "OSError('uncorrectable ECC error')"],
)
def test_words_alone_drain_no_node(ctl, error):
    assert not saying(ctl, f"raise {error}")["faults_node"]
    assert ctl.json("launch", ctl.job("report.py"))["nodes"] == ["node1", "node2"]


def test_top_shows_a_drained_node_with_its_evidence(ctl, lab, tmp_path):
    lost = "Unable to determine the device handle for gpu 0000:17:00.0: GPU is lost."
    (program := lab.home("node2").parent / "bin/nvidia-smi").parent.mkdir(exist_ok=True)
    program.write_text(f"#!/bin/sh\n[ -e {tmp_path}/lost ] && echo '{lost}' && exit 15\necho No devices found.\n")
    program.chmod(0o755)
    try:
        assert saying(ctl, f"open('{tmp_path}/lost', 'w'); raise RuntimeError('uncorrectable ECC error')")[
            "faults_node"
        ]
    finally:
        program.unlink()
    nodes, shown = ctl.json("top")["nodes"], ctl("top", env={"COLUMNS": "300"}).stdout
    ctl("undrain", "node2")
    assert nodes["node1"]["drained"] is None and nodes["node2"]["drained"].endswith(f"nvidia-smi: {lost}")
    assert "node2 drained" in shown and lost in shown
    assert ctl.json("top")["nodes"]["node2"]["drained"] is None


def test_a_rank_that_gives_up_with_status_0_fails_the_run(ctl):
    cause = saying(ctl, "print('Unable to load rng state from checkpoint /c. Specify --no-load-rng, exiting ...')")
    assert (cause["kind"], cause["rank"], cause["restartable"]) == ("checkpoint_load", 1, False)


def test_a_success_short_of_the_last_step_says_so(ctl):
    job = ctl.job("say.py", after=[{"name": "Evaluate", "run": ["true"]}])
    ctl.write("code/say.py", "print('step 90/750 loss 2.0\\nstep 100/750 loss 1.9')")
    assert "the ranks ended at step 100 of 750" in ctl("launch", job, "--follow").stderr
