import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from clusterctl.documents.fields import Fields
from clusterctl.errors import Place
from clusterctl.node.run.diagnosis import outlier_rank, root_cause, stacks
from clusterctl.node.run.diagnosis.evidence import EvidenceCollector
from clusterctl.node.run.diagnosis.host_faults import HostEvidence, with_host_evidence
from clusterctl.node.run.diagnosis.kernel_log import Entry, OomKills
from clusterctl.runs.job.signatures import load_signatures
from harness import PROGRAMS, eventually

KNOWN = load_signatures(Fields(None, "the job", (), Place("job")))
NOW = 9000.0
NOTHING = HostEvidence(NOW, [], True, OomKills(0, None), [])
KILLED = root_cause.exit_cause("a", 1, -9, [], KNOWN) | {"pid": 4321}
BUG = root_cause.exit_cause("a", 1, 1, ["KeyError: 'x'"], KNOWN)
ECHO = root_cause.exit_cause("a", 0, 1, ["RuntimeError: Connection closed by peer"], KNOWN)
ECC = root_cause.exit_cause("a", 1, 1, ["RuntimeError: CUDA error: uncorrectable ECC error encountered"], KNOWN)


def oom(pid, age=1):
    return Entry(NOW - age, f"Out of memory: Killed process {pid} (python) total-vm:9kB, anon-rss:8kB, file-rss:0kB")


def xid(number, text="pid=9962, name=python", age=1):
    return Entry(NOW - age, f"NVRM: Xid (PCI:0000:02:00): {number}, {text}")


def sxid(text):
    return Entry(NOW - 1, f"nvidia-nvswitch0: SXid (PCI:0000:c3:00.0): {text}")


@pytest.mark.parametrize(
    ("own", "found", "verdict"),
    [
        (KILLED, {"entries": [oom(7), oom(4321)]}, "sure"),
        (KILLED, {"entries": [oom(7)], "oom_kills": OomKills(1, None)}, None),
        (BUG, {"entries": [oom(7)], "has_our_pids": False}, None),
        (KILLED, {"entries": [oom(7)], "has_our_pids": False}, "probably"),
        (KILLED, {"entries": [oom(7, age=3600)], "has_our_pids": False}, None),
        (KILLED, {"entries": None, "oom_kills": OomKills(1, None)}, "probably"),
        (KILLED, {"entries": None, "oom_kills": OomKills(1, 1)}, "probably"),
        (KILLED, {"entries": None, "oom_kills": OomKills(1, 0)}, None),
        (KILLED, {"entries": None}, None),
    ],
)
def test_an_oom_kill_is_ours_only_as_far_as_it_can_be_shown(own, found, verdict):
    cause = with_host_evidence(NOTHING._replace(**found), "a", own, KNOWN)
    if verdict:
        assert (cause["kind"], cause["rank"], len(cause["evidence"])) == ("host_oom", 1, 1)
        assert ("probably" in cause["message"]) == cause["restartable"] == (verdict == "probably")
    else:
        assert cause == own


@pytest.mark.parametrize(
    ("own", "entries", "kind", "rank", "faults_node"),
    [
        (BUG, [xid(45), xid(79)], "gpu_off_bus", 1, True),
        (None, [xid(119)], "gpu_firmware", None, True),
        (ECHO, [xid(48, age=1800)], "gpu_memory", None, True),
        (BUG, [xid(48, age=1800)], "exit", 1, False),
        (ECC, [xid(94)], "gpu_memory_contained", 1, False),
        (
            ECC,
            [xid(94), xid(154, "changed from 0x0 (None) to 0x1 (GPU Reset Required)")],
            "gpu_needs_recovery",
            1,
            True,
        ),
        (ECHO, [xid(149, "NETIR_INT  Fatal   XC0 i0 Link -1")], "gpu_link", None, True),
        (ECHO, [xid(145, "RLW_REMAP Nonfatal XC0 i0 Link 00")], "peer_gone", 0, False),
        (BUG, [xid(13), xid(63)], "exit", 1, False),
        (BUG, [sxid("20034, Fatal, Link 12 LTSSM Fault Up")], "nvswitch", 1, True),
        (BUG, [sxid("12028, Non-fatal, Link 32 egress non-posted PRIV error (First)")], "exit", 1, False),
    ],
)
def test_an_xid_counts_by_its_kind_and_age(own, entries, kind, rank, faults_node):
    cause = with_host_evidence(NOTHING._replace(entries=entries), "a", own, KNOWN)
    assert (cause["kind"], cause["rank"], cause["faults_node"]) == (kind, rank, faults_node)
    assert "Xid (PCI" in cause["evidence"][0]
    assert root_cause.merged(own, cause)["faults_node"] == faults_node  # The coordinator may have heard `own` first.


def test_a_full_disk_explains_only_what_it_could_have_caused():
    full = NOTHING._replace(full_folders=["/data", "/dev/shm"])
    torn = root_cause.exit_cause("a", 1, 1, ["RuntimeError: PytorchStreamWriter failed writing file data/0"], KNOWN)
    bus_error = root_cause.exit_cause("a", 1, -signal.SIGBUS, [], KNOWN)
    kinds = [with_host_evidence(full, "a", own, KNOWN)["kind"] for own in (torn, bus_error, BUG)]
    assert kinds == ["disk_full", "shm_full", "exit"]
    elsewhere = root_cause.merged(with_host_evidence(full, "b", None, KNOWN), ECHO)
    assert (elsewhere["node"], elsewhere["evidence"][0]) == ("a", "b: the filesystem of /data is full")


def stand_in(folder, monkeypatch, **scripts):
    for name, script in scripts.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.defpath}")


def test_the_journal_is_read_when_dmesg_refuses_and_only_for_what_is_new(tmp_path, monkeypatch):
    stand_in(tmp_path, monkeypatch, dmesg="exit 1", journalctl=f"cat {tmp_path}/log")
    ahead = time.monotonic() + 500  # As the log's clock is after months.
    (tmp_path / "log").write_text(f"[{ahead:.6f}] gpu1 kernel: {xid(79).text}\n")
    collector = EvidenceCollector([], KNOWN)
    collector._marking.join()
    with open(tmp_path / "log", "a") as log:
        print(f"[{ahead + 1:.6f}] gpu1 kernel: {xid(119).text}", file=log)
    collector.collect()
    eventually(lambda: collector.is_done)
    assert collector.apply_to("a", None)["evidence"] == [f"a: {xid(119).text}"]


@pytest.mark.parametrize(
    ("leased", "line", "kind"),
    [
        (["0"], xid(109).text, "gpu_firmware"),
        (["1"], xid(109).text, "exit"),
        (["1"], "NVRM: Xid (PCI:0001:cb:00): 109, pid=7", "gpu_firmware"),
        (["1"], sxid("20034, Fatal, Link 12 LTSSM Fault Up").text, "nvswitch"),
        (["1", "2"], xid(109).text, "gpu_firmware"),  # The one that is not listed may be that one.
        ([], xid(109).text, "gpu_firmware"),
        ([], "NVRM: Xid (PCI:0000:03:00): 109, pid=7", "exit"),  # Another tenant's.
    ],
)
def test_a_run_is_blamed_only_for_its_own_gpus(tmp_path, monkeypatch, leased, line, kind):
    gpus = "printf '0, 00000000:02:00.0\\n1, 00000001:CB:00.0\\n'"
    stand_in(tmp_path, monkeypatch, dmesg=f"cat {tmp_path}/log", journalctl="", **{"nvidia-smi": gpus})
    collector = EvidenceCollector([], KNOWN, leased)
    collector._marking.join()
    collector._locating.join()
    flood = (f"NVRM: flood {number}" for number in range(300))
    (tmp_path / "log").write_text("".join(f"[{time.monotonic():.6f}] {each}\n" for each in (line, *flood)))
    collector.collect(BUG)
    eventually(lambda: collector.is_done)
    cause = collector.apply_to("a", BUG)
    assert (cause["kind"], cause["faults_node"]) == (kind, kind != "exit")
    assert cause["evidence"] == [f"a: on a GPU that is not this run's: {line}" if kind == "exit" else f"a: {line}"]


def test_the_log_is_read_again_for_a_culprit_that_fails_after_its_bystander(tmp_path, monkeypatch):
    stand_in(tmp_path, monkeypatch, dmesg=f"cat {tmp_path}/log", journalctl="")
    collector = EvidenceCollector([], KNOWN)
    collector.collect(ECHO)
    eventually(lambda: collector.is_done)
    (tmp_path / "log").write_text(f"[{time.monotonic():.6f}] {xid(79).text}\n")
    collector.collect(BUG)
    eventually(lambda: collector.is_done)
    assert collector.apply_to("a", BUG)["kind"] == "gpu_off_bus"


def test_a_hung_dmesg_does_not_hold_up_the_answer(tmp_path, monkeypatch):
    stand_in(tmp_path, monkeypatch, dmesg="exec sleep 3")
    collector = EvidenceCollector([str(tmp_path / "absent")], KNOWN)
    collector.collect()
    assert not collector.is_done
    time.sleep(0.9)
    assert collector.is_done and collector.apply_to("a", BUG) == BUG


def group(ranks, *frames, state=None):
    return {"ranks": ranks, "state": state, "frames": [*frames, "train.py:90 in main"]}


REDUCING = "torch/distributed/distributed_c10d.py:3252 in all_reduce"
BARRIER = "torch/distributed/distributed_c10d.py:5000 in barrier"
LOADING = "selectors.py:415 in select"


@pytest.mark.parametrize(
    ("first", "second", "node", "rank"),
    [
        ([group("0", REDUCING)], [group("1", LOADING)], "b", 1),
        ([group("0", REDUCING, state="stopped")], [group("1", LOADING)], "a", 0),
        ([group("0-3", REDUCING)], [group("4-6", REDUCING), group("7", BARRIER)], "b", 7),
        ([group("0-2", REDUCING), group("3", BARRIER)], [group("4-6", REDUCING), group("7", LOADING)], "b", 7),
        ([group("0-3", "train.py:50 in step")], [group("4-6", "train.py:50 in step"), group("7", LOADING)], "b", 7),
        ([group("0-3", REDUCING)], [group("4-7", LOADING)], "b", None),
        ([group("0", REDUCING)], [group("1", BARRIER)], None, None),
        ([group("0-3", REDUCING)], [group("4-7", REDUCING)], None, None),
        ([], [], None, None),
    ],
)
def test_the_odd_rank(first, second, node, rank):
    cause = outlier_rank.hang_cause({"a": first, "b": second}, "the run hung")
    assert (cause["kind"], cause["node"], cause["rank"]) == ("hang", node, rank)
    assert len(cause["stacks"]) == len({(each["state"], each["frames"][0]) for each in first + second})


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_stacks_come_from_one_stream_under_a_launcher_that_would_end_the_others(tmp_path):
    launcher = """
        for rank in 0 1 2 3; do RANK=$rank LOCAL_RANK=$rank sh -c '"$@"; exit' wrapper "$@" & done
        RANK=4 LOCAL_RANK=4 sleep 600 &
        wait -n; kill 0
    """
    marks, log = {"MARK": str(tmp_path)}, tmp_path / "log"
    argv = ["bash", "-c", f"ulimit -c hard\n{launcher}", "launcher", sys.executable, PROGRAMS / "stuck.py", "2"]
    with open(log, "a") as output:
        env = {**marks, "PYTHONFAULTHANDLER": "1", "PATH": os.defpath}
        process = subprocess.Popen(argv, env=env, cwd=tmp_path, stdout=output, stderr=output, start_new_session=True)
    try:
        eventually(lambda: log.read_text().count("step 1") == 4)
        sleeper = next(each for each in psutil.Process(process.pid).children() if each.name() == "sleep")
        sleeper.suspend()
        eventually(lambda: sleeper.status() == psutil.STATUS_STOPPED)
        groups = stacks.dump(stacks.suspend(marks), lambda _: log.read_text().splitlines()[-200:])
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    seen = {each["ranks"]: (each["state"], "".join(each["frames"][:1]).rpartition(" ")[2]) for each in groups}
    assert seen == {"0-1,3": (None, "all_reduce"), "2": (None, "load_batch"), "4": ("stopped", "")}
    assert os.listdir(tmp_path) == ["log"]
