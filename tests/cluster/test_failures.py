"""Planted faults. No controller is attached while they happen."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import User, eventually, processes_of
from listener import listening

# By name: the arguments of fault.py, then the kind, a part of the message, and whether a restart may help.
FAULTS = {
    "exception": (["exception"], "exit", "KeyError: 'labels'", True),
    "module": (["missing_module"], "missing_module", "flash_attention_that_nobody_has", False),
    "arguments": (["bad_arguments"], "bad_arguments", "--learning-rat", False),
    "syntax": (["syntax_error"], "syntax_error", "SyntaxError", False),
    "tool": (["missing_tool"], "missing_tool", "status 127", False),
    "segfault": (["segfault"], "signal", "SIGSEGV", True),
    "sigkill": (["sigkill"], "signal", "SIGKILL", True),
    "port": (["port_in_use"], "port_in_use", "already in use", True),
    "index": (["missing_index"], "missing_index", "5f3a_doc_idx.npy", False),
    "memory": (["address_limit"], "host_memory", "MemoryError", False),
    "disk": (["full_disk"], "disk_full", "No space left", False),
    "cuda": (["recorded", "CUDA out of memory. Tried to allocate 2.00 GiB"], "cuda_oom", "2.00 GiB", False),
    "assert": (["recorded", "CUDA error: device-side assert triggered"], "cuda_kernel_bug", "assert", False),
    "own": (["recorded", "shard 7 is torn"], "torn_shard", "shard 7", False),
    "echoes": (["silence"], "peer_gone", "only echoes", True),
}
OWN_SIGNATURE = {"name": "torn_shard", "pattern": r"shard \d+ is torn", "restartable": False, "fix": "Fetch it again."}


def plant(user, name, *arguments, **keys):
    meeting = user.cwd / f"{name}-meeting"
    return user.job("fault.py", meeting, *arguments, name=name, python=sys.executable, **keys)


def verdicts(user, jobs):
    """A few at a time, since a bystander's exit leaves the rank at fault only a second."""
    with ThreadPoolExecutor(2) as pool:
        ids = list(pool.map(lambda job: user.json("launch", job, status=None)["id"], jobs))
    eventually(lambda: not any(map(processes_of, ids)))
    runs = {run["id"]: run for run in user.json("runs")["runs"]}
    return [runs[each] for each in ids]


def assert_blamed(run, kind, output):
    cause = run["cause"]
    assert (run["state"], cause["kind"], cause["node"], cause["rank"]) == ("failed", kind, "node2", 1), cause
    assert output in cause["message"] and cause["echoes"]["ranks"] == "0", cause
    return cause


@pytest.fixture(scope="module")
def planted(lab, tmp_path_factory):
    user = lab.admit(User(tmp_path_factory.mktemp("planted")))
    jobs = {name: plant(user, name, *fault[0], signatures=[OWN_SIGNATURE]) for name, fault in FAULTS.items()}
    return user, dict(zip(jobs, verdicts(user, jobs.values()), strict=True))


@pytest.mark.parametrize("name", FAULTS)
def test_the_rank_at_fault_is_blamed_though_a_bystander_exits_first(planted, name):
    _, kind, output, restartable = FAULTS[name]
    cause = assert_blamed(planted[1][name], kind, output)
    assert (cause["restartable"], cause["faults_node"]) == (restartable, False)


def test_status_and_the_end_of_the_logs_give_one_report(planted):
    user, runs = planted
    for shown in (
        user("status", runs["own"]["id"]).stdout,
        user("logs", runs["own"]["id"], "--follow", status=None).stderr,
    ):
        assert "node2: rank 1 exited with status 1: RuntimeError: shard 7 is torn" in shown
        assert "Echoes from rank 0: RuntimeError: Connection closed by peer" in shown
        assert "What to do: Fetch it again." in shown and "optional_speed_up" not in shown


def test_notices_reach_a_webhook_and_a_command_and_a_harmless_traceback_is_left_alone(ctl, lab, tmp_path):
    command = ["sh", "-c", 'cat >> "$0"', str(tmp_path / "told")]
    with listening() as (url, bodies):
        ctl.env["HOOK"] = url
        keys = {"notify": {"webhook_env": "HOOK", "command": command}, "restarts": 1}
        crash = ctl.job("crash.py", 1, "exception", tmp_path / "crashed", name="bad", python=sys.executable, **keys)
        healthy, failed = verdicts(ctl, [plant(ctl, "healthy", "healthy", **keys), crash])
    assert (healthy["state"], healthy["cause"]) == ("succeeded", None)
    for notices in (bodies, list(map(json.loads, (tmp_path / "told").read_text().splitlines()))):
        assert [each["text"] for each in notices if each["id"] == healthy["id"]] == [
            f"{healthy['id']} is over: it succeeded."
        ]
        of_failed = [each for each in notices if each["id"] == failed["id"]]
        events = sorted((each["attempt"], each["event"], "node2: rank 1 exited" in each["text"]) for each in of_failed)
        assert events == [(1, "failure", True), (2, "failure", True), (2, "finish", False), (2, "restart", False)]
    stored = (path for node in ("node1", "node2") for path in lab.run_folder(node, failed["id"]).rglob("*"))
    assert not [path for path in stored if path.is_file() and b"s3cr3t" in path.read_bytes()]


def test_a_hung_rank_is_named_by_its_stack(ctl):
    keys = {"python": sys.executable, "procs_per_node": 2, "stall_timeout": "3s"}
    script = 'for l in 0 1; do RANK=$((2 * NODE_RANK + l)) LOCAL_RANK=$l WORLD_SIZE=4 "$0" stuck.py 3 & done; wait -n'
    own_launcher = ctl.job("bash", "-c", script, sys.executable, name="script", launcher="node", **keys)
    for run in verdicts(ctl, [ctl.job("stuck.py", 3, **keys), own_launcher]):
        cause = run["cause"]
        assert (cause["kind"], cause["node"], cause["rank"]) == ("hang", "node2", 3), cause
        innermost = [(each["ranks"], each["frames"][0].rpartition(" ")[2]) for each in cause["stacks"]]
        assert innermost == [("3", "load_batch"), ("0-2", "all_reduce")]
    assert "Stack of ranks 0-2:" in ctl("status", run["id"]).stdout


@pytest.mark.slow
def test_real_gloo_echoes_that_come_first_are_folded(ctl):
    (run,) = verdicts(ctl, [ctl.job("gloo_fault.py", "late", python=sys.executable)])
    assert "by peer" in assert_blamed(run, "exit", "mat1 and mat2")["echoes"]["message"]


@pytest.fixture
def memory_cgroup():
    roots = [(Path("/sys/fs/cgroup/memory"), "memory.limit_in_bytes"), (Path("/sys/fs/cgroup"), "memory.max")]
    root, limit = roots[not roots[0][0].is_dir()]
    cgroup = root / f"clusterctl-test-{os.getpid()}"
    cgroup.mkdir()
    try:
        (cgroup / limit).write_text("32M")
        for name, value in (("memory.swappiness", "0"), ("memory.swap.max", "0")):
            if (cgroup / name).exists():
                (cgroup / name).write_text(value)
        yield cgroup
    finally:
        eventually(lambda: not (cgroup / "cgroup.procs").read_text())
        cgroup.rmdir()


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "small").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.root
def test_a_real_oom_kill_and_a_full_disk_are_shown_by_the_nodes_evidence(ctl, memory_cgroup, small_disk):
    program = plant(ctl, "beside", "sigkill").parent / "code/fault.py"
    filling = ctl.job(
        program, ctl.cwd / "met", "full_disk", "big", python=sys.executable, sync="", workdir=str(small_disk)
    )
    oom, beside, full = verdicts(ctl, [plant(ctl, "oom", "oom_kill", memory_cgroup), "beside.yaml", filling])
    cause = assert_blamed(oom, "host_oom", "SIGKILL: out of host memory")
    assert cause["evidence"][0].startswith(f"node2: the OOM killer ended process {cause['pid']}")
    assert assert_blamed(beside, "signal", "SIGKILL")["evidence"] == []
    assert f"node2: the filesystem of {small_disk} is full" in assert_blamed(full, "disk_full", "No space")["evidence"]


def test_an_xid_in_the_kernels_log_faults_the_node(ctl, lab, tmp_path):
    """The log is a stand-in, with lines as NVIDIA's driver prints them."""
    log, dmesg = tmp_path / "kernel.log", lab.home("node2").parent / "bin/dmesg"
    log.write_text(f"[{time.monotonic() - 5:.6f}] NVRM: Xid (PCI:0000:17:00): 48, from before the run\n")
    dmesg.parent.mkdir(exist_ok=True)
    dmesg.write_text(f"#!/bin/sh\nexec cat '{log}'\n")
    dmesg.chmod(0o755)
    xid = "NVRM: Xid (PCI:0000:02:00): 79, pid=9962, name=python, GPU has fallen off the bus."
    try:
        (run,) = verdicts(ctl, [plant(ctl, "xid", "recorded", "CUDA error: unspecified launch failure", log, xid)])
    finally:
        dmesg.unlink()
        ctl("undrain", "node2")
    cause = assert_blamed(run, "gpu_off_bus", "unspecified launch failure")
    assert cause["evidence"] == [f"node2: {xid}"] and cause["faults_node"]
