"""Hosts as people report them, from the first command on: on light lab nodes."""

import json
import subprocess
import sys

import pytest

from harness import Lab, eventually

pytestmark = [pytest.mark.rig, pytest.mark.root, pytest.mark.slow]

NODES = ("node1", "node2")
NO_ENVIRONMENT = ("--skip-tags", "environment,packages")


@pytest.fixture
def lab(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("hosts"), "light", 2) as lab:
        yield lab


def as_root(lab, node, script):
    return lab.ssh(node, "sudo sh -e", stdin=script)


def finished(ctl, job, *options):
    run = ctl.json("wait", ctl.json("launch", job, *options)["id"])
    assert run["state"] == "succeeded"
    return run["id"]


def variables_of_ranks(ctl, *options, **keys):
    run = finished(ctl, ctl.job("report.py", **keys), *options)
    return sorted((json.loads(line)["env"] for line in ctl.lines(run)), key=lambda env: env["RANK"])


def test_sshd_allows_one_session_for_each_connection(ctl, lab):
    for node in NODES:
        as_root(lab, node, "sed -i '1i MaxSessions 1' /etc/ssh/sshd_config")
    lab("reboot", "node[1-2]")
    assert "maxsessions 1\n" in as_root(lab, "node1", "/usr/sbin/sshd -T")
    ctl("bootstrap", *NO_ENVIRONMENT)
    assert {each["changed"] for each in ctl.json("bootstrap", *NO_ENVIRONMENT)["nodes"].values()} == {0}
    finished(ctl, ctl.job("report.py"))
    play = ctl.write("root.yml", [{"hosts": "all", "become": True, "tasks": [{"command": "touch /by-api"}]}])
    script = f"from clusterctl.api import Cluster\nwith Cluster() as c: c.runs(); c.play({str(play)!r})"
    subprocess.run([sys.executable, "-c", script], cwd=ctl.cwd, env=ctl.env, check=True)
    assert lab.ssh("node2", "stat -c %U /by-api") == "root\n"


def move_python(lab, node, prefix):
    """Debian's own, which finds its library from where it lies."""
    as_root(
        lab,
        node,
        f"""mkdir -p '{prefix}/bin' '{prefix}/lib' '{prefix}/conda-meta'; cp -L /usr/bin/python3 '{prefix}/bin/python3'
        ln -s python3 '{prefix}/bin/python'; mv /usr/lib/python3.* '{prefix}/lib'; rm /usr/bin/python3*""",
    )


def test_the_only_python_is_condas_or_lies_elsewhere_on_each_node(user, lab):
    move_python(lab, "node1", "/opt/conda")
    move_python(lab, "node2", "/home/lab/my env")
    ctl, prefix = lab.admit(user), ("python3", "-c", "import sys; print(sys.prefix)")
    for keys in ({}, {"python": "/opt/conda/bin/python"}, {"conda": "base"}):
        assert ctl.lines(finished(ctl, ctl.job(*prefix, **keys), "--limit", "node1")) == ["/opt/conda"]
    refusal = ctl("launch", ctl.job(*prefix), status=1).stderr
    assert "node2: has no Python" in refusal and "'python' in the inventory" in refusal and "node1" not in refusal
    lab.admit(user, nodes={"node2": {"python": "~/my env/bin/python"}})
    assert sorted(ctl.lines(finished(ctl, ctl.job(*prefix)))) == ["/home/lab/my env", "/opt/conda"]
    ctl("bootstrap", *NO_ENVIRONMENT)


@pytest.mark.parametrize(
    ("harm", "mend"),
    [
        ("mount --bind /home/lab /home/lab; mount -o remount,bind,ro /home/lab", "umount -l /home/lab"),
        ("cat /dev/zero > /home/lab/big || true", "rm /home/lab/big"),
    ],
    ids=["read-only", "full"],
)
def test_a_home_has_no_room_and_the_work_root_has(user, lab, harm, mend):
    for node in NODES:
        as_root(
            lab,
            node,
            """install -d -o lab /data; cp -a /home/lab /kept
            mount -t tmpfs -o size=32m,uid=1000,mode=755 home /home/lab; cp -a /kept/. /home/lab""",
        )
    ctl = lab.admit(user, work_root="/data/work")
    earlier = finished(ctl, ctl.job("report.py"), "--limit", "node1")  # The other node has no state yet.
    for node in NODES:
        as_root(lab, node, harm)
    later = finished(ctl, ctl.job("report.py", restarts=1))
    live = ctl.launch("linger.py", stop_grace=0)
    assert (len(ctl.lines(earlier)), len(ctl.lines(later))) == (1, 2)
    assert all(run in ctl("runs").stdout for run in (earlier, later, live))
    for node in NODES:
        as_root(lab, node, mend)
    assert ctl.json("status", live)["state"] == "running"
    assert ctl.json("stop", live)["state"] == "stopped"
    ctl("clean", earlier, later, live, "--yes")
    assert lab.ssh("node1", "find /var/tmp ~/.local -path '*/runs/*' 2>/dev/null; true") == ""


def behind_a_mapped_port(lab, node, address):
    """Port 40022 leads to sshd at an address that only this node knows, as Docker's proxy does."""
    relay = f"""import asyncio
async def copy(reader, writer):
    while data := await reader.read(65536):
        writer.write(data)
    writer.close()
async def serve(reader, writer):
    inner = await asyncio.open_connection("{address}", 22)
    await asyncio.gather(copy(reader, inner[1]), copy(inner[0], writer))
async def main():
    await (await asyncio.start_server(serve, "0.0.0.0", 40022)).serve_forever()
asyncio.run(main())"""
    lab.ssh(node, "cat > relay.py; setsid python3 relay.py </dev/null >/dev/null 2>&1 &", stdin=relay)
    as_root(lab, node, f"ip link add inner type veth peer name host; ip address add {address}/24 dev inner")
    as_root(lab, node, "ip link set inner up; ip link set host up")
    eventually(lambda: ":40022" in lab.ssh(node, "ss -Hltn"))


@pytest.mark.parametrize("second", ["192.0.2.2", "192.0.2.3"], ids=["one address", "two"])
def test_containers_with_only_mapped_ports_train_alone_until_a_provider_joins_them(user, lab, second):
    for node, address in zip(NODES, ("192.0.2.2", second), strict=True):
        behind_a_mapped_port(lab, node, address)
    ssh = {"port": 40022, "known_hosts": "hosts"}
    ctl = lab.admit(user, nodes={node: {"ssh": ssh} for node in NODES})
    refusal = ctl("launch", ctl.job("report.py"), status=1).stderr
    assert f"cannot train together: node1 does not reach node2 at {second}" in refusal and "--limit node1" in refusal
    assert lab.ssh("node1", "ls clusterctl 2>/dev/null; true") == ""
    for node in NODES:
        finished(ctl, ctl.job("report.py"), "--limit", node)
    for number, node in enumerate(NODES, start=1):
        lab.ssh(node, f"sed -i '1i export NODE_ADDR=10.77.0.{number}/24' .bashrc")
    ranks = variables_of_ranks(ctl)
    assert [(each["MASTER_ADDR"], each["NCCL_SOCKET_IFNAME"]) for each in ranks] == [("10.77.0.1", "=eth0")] * 2


def test_a_deepspeed_env_file_is_named_with_the_variables_that_the_job_lacks(ctl, lab):
    job = ctl.job("report.py", launcher="deepspeed", env={"NCCL_DEBUG": "INFO"})
    ctl.write("code/.deepspeed_env", "NCCL_DEBUG=WARN\nHF_TOKEN=hunter2\n")
    lab.ssh("node1", "echo NCCL_IB_HCA=mlx5 > .deepspeed_env")
    said = ctl("launch", job, status=1).stderr  # These nodes have no DeepSpeed.
    assert "code/.deepspeed_env is not read. If the ranks need HF_TOKEN, use" in said and "hunter2" not in said
    assert "node1: /home/lab/.deepspeed_env is not read. If the ranks need NCCL_IB_HCA," in said
