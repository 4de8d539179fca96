"""Planted faults, each of which has to be found on the right node and with the right fix."""

import os
import sys
import time

import pytest

from harness import Lab, daemon_of, processes_of, with_gpus


class Findings:
    def __init__(self, ctl, *arguments, status):
        self.all = ctl.json("doctor", *arguments, status=status)
        self.troubles = [each for each in self.all["findings"] if each["level"] != "ok"]
        assert all(each["fix"] for each in self.troubles)

    def of(self, check):
        return [each for each in self.all["findings"] if each["check"] == check]

    def expect(self, check, level, nodes, message, fix):
        """And on no other node."""
        fitting = [each for each in self.of(check) if each["level"] == level and message in each["message"]]
        assert sorted(node for each in fitting for node in each["nodes"]) == nodes.split(), self.of(check)
        assert all(fix in each["fix"] for each in fitting), fitting


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (
            {
                "count": 1,
                "ecc.errors.uncorrected.volatile.total": 2,
                "clocks_throttle_reasons.active": "0x48",
                "pid": 1,
            },
            [
                ("accelerators", "fail", "1 nvidia device, and 2 slots", "lower its 'slots'"),
                ("ecc", "fail", "device 0 has had memory errors", "Reset the device"),
                ("throttling", "warn", "heat", "cooling"),
                ("foreign_processes", "warn", "(pid 1) is using device 0", "End it"),
            ],
        ),
        (
            {"fabric.state": "In Progress", "driver_version": "550.54.14", "persistence_mode": "Disabled"},
            [
                ("fabric_manager", "fail", "not ready", "nvidia-fabricmanager"),
                ("persistence", "warn", "persistence mode is off", "nvidia-persistenced"),
                ("driver", "warn", "has version 550.54.14, against 570", "one version"),
            ],
        ),
        (
            {"init_error": 18},
            [("accelerators", "fail", "version mismatch", "Reboot"), ("ecc", "warn", "not checked", "accelerators")],
        ),
    ],
)
def test_faults_of_gpus(user, lab, changes, expected):
    ctl = lab.admit(user, nodes={"node1": {"slots": 2}, "node2": {"slots": 2}})
    with with_gpus(lab, node1={}, node2=changes):
        found = Findings(ctl, "--timeout", "4s", status=1)
    for check, level, message, fix in expected:
        found.expect(check, level, "node2", message, fix)
    found.expect("pairs", "ok", "node1 node2", "connects", "")
    assert "node1" in next(each for each in found.of("ecc") if each["level"] == "ok")["nodes"]


def test_a_slow_nvidia_smi_passes_and_a_hung_one_fails(ctl, lab):
    with with_gpus(lab, node1={"hang": 1.5}, node2={"hang": 600}):
        found = Findings(ctl, "--timeout", "1s", status=1)
    found.expect("accelerators", "ok", "node1", "2 nvidia devices", "")
    found.expect("ecc", "ok", "node1", "no uncorrected", "")
    found.expect("accelerators", "fail", "node2", "did not answer within 12 s", "nvidia-persistenced")


def test_an_xid_is_read_from_the_kernels_log(ctl, lab):
    with with_gpus(lab, node1={}):
        line = f"[{time.monotonic() - 120:.6f}] NVRM: Xid (PCI:0000:3b:00): 79, pid=1, GPU has fallen off the bus."
        (dmesg := lab.home("node1") / "bin/dmesg").write_text(f"#!/bin/sh\necho '{line}'\n")
        dmesg.chmod(0o755)
        Findings(ctl, status=1).expect("xid", "fail", "node1", "Xid 79 2m", "Reboot the node")


def test_leftovers_and_a_stale_lock(ctl, lab):
    run = ctl.launch("setsid", "--fork", "--wait", "python3", "slot_holder.py", 600)
    supervisor = daemon_of(lab, "node2", run, "supervisor")
    watchdog = supervisor.parent()
    watchdog.suspend()
    supervisor.kill()
    watchdog.kill()
    (lock := lab.home("node1") / ".cache/torch_extensions/py311_cpu/fused_adam/lock").parent.mkdir(parents=True)
    lock.touch()
    os.utime(lock, (0, 0))
    found = Findings(ctl, status=1)
    found.expect("leftovers", "warn", "node2", run, f"clusterctl stop {run}")
    found.expect("jit_locks", "fail", "node1", "fused_adam/lock", f"rm {lock}")
    ctl("stop", run, "--grace", "0")
    assert "node1: a killed build" in ctl("launch", ctl.job("report.py")).stderr
    lock.unlink()


def test_faults_of_a_job(ctl, lab):
    for node, version in (("node1", "1.0"), ("node2", "2.0")):
        (about := lab.home(node) / f"site/tokens-{version}.dist-info").mkdir(parents=True)
        (about / "METADATA").write_text(f"Name: tokens\nVersion: {version}\n")
        (about.parent / "tokens.py").touch()
    (lab.home("node1") / "site/kernels.py").touch()
    (lab.home("node1") / "corpus.txt").touch()
    ctl.write("code/own.py", "import tokens\nimport kernels\n")
    ctl.write("code/train.py", "import own\nraise SystemExit('it must not be run')\n")
    job = ctl.job("train.py", "--data", "~/corpus.txt", "--save=/nowhere/yet", prepend={"PYTHONPATH": "~/site"})
    found = Findings(ctl, job, status=1)
    found.expect("packages", "fail", "node2", "tokens is 2.0, against 1.0 on node1", "one version")
    found.expect("imports", "fail", "node2", "import kernels: ModuleNotFoundError", "Install")
    found.expect("paths", "fail", "node2", "~/corpus.txt (--data) does not exist", "clusterctl push")
    found.expect("shared_folders", "ok", "node1 node2", "(the work root) is not shared", "")
    assert "/nowhere" not in str(found.all)
    missing = Findings(ctl, ctl.job("train.py", python="/no/python"), status=1)
    missing.expect("program", "fail", "node1 node2", "/no/python does not exist", "python:")


@pytest.mark.slow
def test_a_healthy_cluster_passes_with_a_real_all_reduce_and_is_left_as_it_was(ctl, lab):
    before = set(lab.folder.rglob("*"))
    found = Findings(ctl, ctl.job("all_reduce.py", python=sys.executable), "--deep", status=0)
    found.expect("all_reduce", "ok", "node1 node2", "2 ranks sum", "")
    found.expect("versions", "ok", "node1 node2", "torch 2.", "")
    assert set(lab.folder.rglob("*")) == before
    assert not processes_of("clusterctl-doctor-")


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("machines"), "machine", 3) as lab:
        yield lab


def plant(lab, **scripts):
    for node, script in scripts.items():
        lab.ssh(node, "sudo sh -e", stdin=script)


ADAPTER = """
mount -t tmpfs none /sys/class; cd /sys/class; mkdir -p infiniband/mlx5_0/ports/1; cd infiniband/mlx5_0/ports/1
echo '{}' >state; echo '{} Gb/sec (4X)' >rate
echo 'lab - memlock {}' >/etc/security/limits.d/lab.conf
"""
HUNG_MOUNT = """
mkdir -p /mnt/data; exec 3<>/dev/fuse
mount -i -t fuse -o fd=3,rootmode=40000,user_id=1000,group_id=1000 server /mnt/data
setsid sleep 600 >/dev/null 2>&1 </dev/null &
"""


@pytest.mark.root
@pytest.mark.slow
def test_faults_of_hosts_and_networks(user, machines, tmp_path):
    lab, ctl = machines, machines.admit(user)
    healthy = Findings(ctl, status=0)
    healthy.expect("hostname", "warn", "node1 node2 node3", "loopback", "GLOO_SOCKET_IFNAME")
    healthy.expect("pairs", "ok", "node1 node2 node3", "every other node", "")

    plant(lab, node3="tc qdisc add dev eth0 root tbf rate 20mbit burst 32kb latency 50ms")
    deep = Findings(ctl, "--deep", status=1)
    deep.expect("bandwidth", "fail", "node3", "is slow sending to node[1-2]", "tc qdisc")
    deep.expect("all_reduce", "warn", "node1 node2 node3", "not checked", "bootstrap")
    slow = [each["bytes_per_second"] for each in deep.all["links"] if each["from"] == "node3"]
    assert len(slow) == 2 and max(slow) < 25e6 / 8

    plant(
        lab,
        node1="ip route add prohibit 10.77.0.2; mount -o remount,size=64k /dev/shm\n"
        "install -d ~lab/clusterctl; mount -t tmpfs -o nr_inodes=20,size=4g,uid=1000 none ~lab/clusterctl",
        node2="ip link add docker0 type bridge; ip addr add 10.77.9.1/8 dev docker0; ip link set docker0 up\n"
        "install -d ~lab/clusterctl; mount -t tmpfs -o size=1m,uid=1000 none ~lab/clusterctl\n" + HUNG_MOUNT,
        node3="tc qdisc del dev eth0 root; ip link set eth0 mtu 1400\n"
        "echo KillUserProcesses=yes >>/etc/systemd/logind.conf; systemctl restart systemd-logind\n"
        "apt-get -qq update; apt-get -qq install libfaketime; echo +90 >/etc/faketimerc\n"
        "ls /usr/lib/*/faketime/libfaketimeMT.so.1 | sed s/^/LD_PRELOAD=/ >>/etc/environment",
    )
    found = Findings(ctl, "--timeout", "3s", status=1)
    found.expect("pairs", "fail", "node1", "cannot connect to node2", "TCP ports")
    assert not found.of("firewall")
    found.expect("shm", "fail", "node1", "64.0 KiB", "remount")
    found.expect("disk", "fail", "node1", "inodes left", "Remove small files")
    found.expect("disk", "fail", "node2", "1.0 MiB is free", "clusterctl clean")
    found.expect("subnets", "warn", "node2", "docker0 has 10.0.0.0/8", "bip")
    found.expect("mounts", "warn", "node2", "/mnt/data: no answer within 3 s", "umount")
    found.expect("mtu", "warn", "node3", "MTU of 1400, against 1500 on node[1-2]", "ip link set")
    found.expect("logind", "fail", "node3", "KillUserProcesses", "bootstrap --tags base")
    found.expect("clock", "warn", "node3", "1m30s ahead", "time service")

    job = ctl.job("report.py", nodes="node2")
    refusal = ctl("launch", job, status=1).stderr
    assert "1.0 MiB is free" in refusal and "--skip-checks" in refusal
    ctl("launch", job, "--skip-checks", "--follow")

    plant(
        lab,
        node1=ADAPTER.format("4: ACTIVE", 400, 64),
        node2=ADAPTER.format("1: DOWN", 10, 64),
    )
    lab("kill", "node3")
    found = Findings(ctl, "--timeout", "1s", status=1)
    found.expect("memlock", "fail", "node1", "RDMA", "bootstrap --tags base")
    found.expect("infiniband", "fail", "node2", "mlx5_0/1 is DOWN", "cable")
    found.expect("ssh", "fail", "node3", "", "")
