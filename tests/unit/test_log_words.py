"""Words in a log are a guess: they may give advice, and may neither drain a node nor end a run by themselves."""

import os
import time

import pytest

from clusterctl.node.run.diagnosis import evidence, root_cause
from clusterctl.node.run.diagnosis.host_faults import HostEvidence, with_host_evidence
from clusterctl.node.run.diagnosis.kernel_log import Entry, OomKills
from clusterctl.node.run.logs.progress_lines import shortfall
from clusterctl.node.run.model import causes
from clusterctl.runs.job.signatures import built_in_signatures
from harness import eventually

OWN = {"source": "output", "role": "hardware", "restartable": True, "faults_node": True, "fix": "Reseat it."}
KNOWN = [OWN | {"name": "own", "pattern": "fallen off the bus"}, *built_in_signatures()]
HEALTHY = HostEvidence(9000.0, [], True, OomKills(0, None), [])
ECC, OOM = "RuntimeError: CUDA error: uncorrectable ECC error encountered", "RuntimeError: CUDA out of memory"


def raised(exception, source="train()"):
    return ["Traceback (most recent call last):", '  File "/job/train.py", line 9, in main', f"    {source}", exception]


def failure(tail, code=1):
    return root_cause.exit_cause("a", 0, code, tail, KNOWN)


@pytest.mark.parametrize(
    "tail",
    [
        raised("ValueError: bad sample: 'Xid 79, GPU has fallen off the bus; uncorrectable ECC error'"),
        raised("ValueError: bad sample: GPU has fallen off the bus"),
        raised("KeyError: 'CUDA out of memory'"),
        raised("ValueError: can't parse \"No space left on device"),
        raised("AssertionError", 'assert "uncorrectable ECC error" not in sample'),
        raised("ValueError: unknown label: Connection closed by peer"),
        [f"{OOM}, so trying a smaller batch", "step 500 loss 1.0", "the evaluation service said no"],
        ["n:1:1 [0] NCCL WARN ibv_reg_mr: Cannot allocate memory", "step 9 loss 1", *raised("OSError: no NCCL id")],
    ],
)
def test_what_is_only_quoted_or_was_survived_explains_nothing(tail):
    cause = with_host_evidence(HEALTHY, "a", failure(tail), KNOWN)
    assert (cause["kind"], cause["role"], cause["restartable"], cause["faults_node"]) == ("exit", "error", True, False)


@pytest.mark.parametrize(
    ("tail", "is_sure"),
    [
        (raised(OOM), True),
        ([OOM], True),
        (raised("RuntimeError: it can't go on: CUDA out of memory. It's full"), True),
        ([*raised(OOM), "", "During handling of the above exception", "", *raised(OOM)], True),
        ([*raised(OOM), "", "During handling of the above exception", "", *raised("TimeoutError")], False),
        (raised("RuntimeError: the server said 'CUDA out of memory'"), False),
        (raised("ValueError: bad sample: CUDA out of memory"), False),
        ([OOM, "trying again", "the evaluation service said no"], False),
    ],
)
def test_restarts_are_given_up_only_on_what_ended_the_process(tail, is_sure):
    cause = failure(tail)
    assert (cause["kind"], cause["restartable"]) == ("cuda_oom", not is_sure) and cause["fingerprint"]


@pytest.mark.parametrize("said", [ECC, "RuntimeError: the GPU has fallen off the bus"])
def test_a_node_is_drained_only_on_its_own_evidence(said):
    own, xid = failure(raised(said)), "NVRM: Xid (PCI:0000:02:00): 79, GPU has fallen off the bus."
    spared = with_host_evidence(HEALTHY, "a", own, KNOWN)
    assert not own["faults_node"] and not spared["faults_node"] and "not drained" in spared["evidence"][0]
    for found, reason in (({"entries": [Entry(8999, xid)]}, xid), ({"device_faults": ["smi: lost"]}, "smi: lost")):
        cause = root_cause.merged(own, with_host_evidence(HEALTHY._replace(**found), "a", own, KNOWN))
        assert cause["faults_node"] and root_cause.drain_reason(cause) == reason


COUNTED = "*uncorrected*) echo '0, GPU-a, 2';;"


@pytest.fixture
def witness(tmp_path, monkeypatch):
    def with_nvidia_smi(script):
        for name, text in {"nvidia-smi": script, "dmesg": f"cat {tmp_path}/log", "journalctl": ""}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
            (tmp_path / name).chmod(0o755)
        return evidence.EvidenceCollector([], KNOWN, ["0"])

    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    monkeypatch.setattr(evidence, "_DEVICE_SECONDS", 60, raising=False)
    return with_nvidia_smi


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo 'Unable to determine the device handle for gpu 0000:17:00.0: GPU is lost.'; exit 15", "GPU is lost"),
        ("case $1 in *uncorrected*) echo '0, GPU-a, 2';; esac", "device 0 has had memory errors"),
        ("case $1 in *fabric*) echo '0, state  In Progress, status N/A';; esac", "not ready for GPU 0"),
        ("case $1 in *uncorrected*) echo '0, GPU-a, 0';; esac", None),
        ("case $1 in *uncorrected*) echo '1, GPU-b, 2';; esac", None),
        (f"case $1 in {COUNTED} *recovery*) echo '0, None';; esac", None),
        (f"case $1 in {COUNTED} *recovery*) echo '0, Reset';; esac", "device 0 has had memory errors"),
        (f"case $1 in {COUNTED} *recovery*) exit 2;; *reset_required*) echo '0, No';; esac", None),
        (f"case $1 in {COUNTED} *recovery*) exit 2;; *reset_required*) echo '0, Yes';; esac", "has had memory errors"),
        (
            f"case $1 in {COUNTED} *recovery*) echo '0, None';; *remapped*) echo 'GPU-a, 0, 1';; esac",
            "could not retire",
        ),
        ("kill $$", None),
    ],
)
def test_nvidia_smi_is_asked_about_a_fault_that_a_rank_names(witness, script, reason):
    collector, own = witness(script), failure(raised(ECC))
    collector.collect(own)
    eventually(lambda: collector.is_done)
    cause = collector.apply_to("a", own)
    assert cause["faults_node"] == bool(reason) and (reason or "not drained") in cause["evidence"][0]


def test_a_hung_nvidia_smi_does_not_hold_up_the_kernels_evidence(witness, tmp_path):
    collector, own = witness(f"until [ -e {tmp_path}/go ]; do sleep 0.1; done"), failure(raised(ECC))
    collector._marking.join()
    (tmp_path / "log").write_text(f"[{time.monotonic():.6f}] NVRM: Xid (PCI:0000:02:00): 48, pid=1\n")
    collector.collect(own)
    eventually(lambda: collector.apply_to("a", own)["faults_node"])
    assert not collector.is_done
    (tmp_path / "go").touch()


FENCED_AT = "Unable to load rng state from checkpoint /c/iter_0000100. Specify --no-load-rng or --finetune, exiting ..."


@pytest.mark.parametrize(
    ("tail", "has_failed"),
    [
        ([" loading checkpoint from /c at iteration 100", FENCED_AT, *["n:1:1 [0] NCCL INFO comm 0x1"] * 40], True),
        (["could not load the checkpoint", "PytorchStreamReader failed reading zip archive"], True),
        (["could not load the checkpoint", " iteration 750/ 750 | lm loss: 1.0"], False),
        (["could not load the checkpoint", "100%|####| 50/50 [00:09<00:00]"], False),
        (["could not load the checkpoint", "starting afresh", "done"], False),
        ([f"sample: {FENCED_AT}"], False),
    ],
)
def test_megatrons_giving_up_with_status_0_is_a_failure(tail, has_failed):
    assert bool(root_cause.clean_exit_cause("a", 0, tail, KNOWN)) == has_failed


@pytest.mark.parametrize(
    ("steps", "expected"),
    [([90, 100], "the ranks ended at step 100 of 755"), ([740, 750], None), ([754, 755], None), ([], None)],
)
def test_a_rank_that_ends_short_of_its_total_is_reported(steps, expected):
    lines = [f" iteration {step:8d}/     755 | elapsed time per iteration (ms): 85.3 |" for step in steps]
    assert shortfall([*lines, "[exiting program at iteration 100]"], None) == expected


def test_a_bare_reset_is_the_ranks_own_error_unless_a_node_was_lost():
    reset = failure(raised("ConnectionResetError: [Errno 104] Connection reset by peer"))
    alone = root_cause.concluded(reset, {"a": [0], "b": [1]})
    assert (alone["node"], alone["rank"], alone["restartable"], alone["faults_node"]) == ("a", 0, True, False)
    assert root_cause.likeliest([reset, causes.cause("node_lost", "b", "it stopped answering")])["node"] == "b"


def test_a_killed_supervisor_is_blamed_before_a_peer_that_noticed_first():
    noticed = failure(raised("BrokenPipeError: [Errno 32] Broken pipe"))
    assert root_cause.likeliest([noticed, causes.cause("supervisor", "b", "its supervisor was killed")])["node"] == "b"
